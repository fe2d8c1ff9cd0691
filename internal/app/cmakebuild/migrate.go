package cmakebuild

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// recoverDefines keeps the options that lie only in a toolchain file from before there was a file of defines.
func (b Builder) recoverDefines() error {
	kept, err := b.readDefines()
	if _, known := kept[b.definesKey()]; known || err != nil {
		return err
	}
	for _, vendor := range b.GPUs.Vendors() {
		if _, err := files.ReadRegular(filepath.Join(b.toolchainDir(), cmake.RecordName)); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		text, err := files.ReadRegular(filepath.Join(b.toolchainDir(), string(vendor)+".cmake"))
		if err != nil {
			continue
		}
		t, err := b.toolchain(vendor)
		if err != nil {
			return err
		}
		options := cmake.OptionsIn(string(text))
		for _, own := range t.Options { // the manifest's came first
			if at := slices.IndexFunc(options, func(o cmake.Option) bool { return o.Name == own.Name }); at >= 0 {
				options = slices.Delete(options, at, at+1)
			}
		}
		var defines []string
		for _, o := range options {
			defines = append(defines, o.Name+":"+o.Type+"="+strings.ReplaceAll(o.Value, cmake.ArchsMark, "${archs}"))
			b.Progress.Note("keeping -D " + defines[len(defines)-1] + " from the earlier toolchain file; `hipbuild cmake -U " + o.Name + "` forgets it")
		}
		return b.keepDefines(defines, nil)
	}
	return nil
}
