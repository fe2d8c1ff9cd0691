package cmakebuild

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// define is an option given to `hipbuild cmake -D`. It lasts until the user changes it, there or in the manifest.
type define struct {
	Text string `json:"define"`
	// Replaced is what the manifest said of the name at the time.
	Replaced map[gpu.Vendor]string `json:"replaced"`
}

func (d define) option() (cmake.Option, error) {
	option, err := cmake.ParseOption(d.Text)
	option.Value = strings.ReplaceAll(option.Value, "${archs}", cmake.ArchsMark)
	return option, err
}

// definesFile lies outside every build folder, so that `clean` leaves it.
func (b Builder) definesFile() string {
	return filepath.Join(b.Project.Dir, toolchainFolder, "defines.json")
}

// definesKey names the build folder, and is empty for the default one.
func (b Builder) definesKey() string {
	if b.Options.BuildDir == "" || b.BuildDir == filepath.Join(b.Project.Dir, "build") {
		return ""
	}
	return b.Shorten(b.BuildDir)
}

func (b Builder) readDefines() (map[string][]define, error) {
	kept := map[string][]define{}
	data, err := files.ReadRegular(b.definesFile())
	if err == nil {
		err = json.Unmarshal(data, &kept)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) || kept == nil {
		return nil, diag.Usagef("cannot read the options given with -D from %s (%v); remove it, and give them again", b.definesFile(), err)
	}
	return kept, nil
}

// applicable leaves out the defines that a later change of the manifest has overtaken.
func (b Builder) applicable(defines []define, t cmake.Toolchain) (options []cmake.Option) {
	manifest := t.Variables()
	for _, d := range defines {
		option, err := d.option()
		now, isSet := manifest[option.Name]
		if then, known := d.Replaced[t.Vendor]; err != nil {
			b.Progress.Warn(err.Error())
		} else if known && isSet && now != then {
			b.Progress.Warn(fmt.Sprintf("%s is now %q for %s, which overrides the earlier -D %s; `hipbuild cmake -U %[1]s` forgets that", option.Name, now, t.Vendor, d.Text))
		} else {
			options = append(options, option)
		}
	}
	return options
}

// keepDefines adds to the defines of this build folder, and takes some away by name.
func (b Builder) keepDefines(added, removed []string) error {
	kept, err := b.readDefines()
	if err != nil {
		return err
	}
	defines := kept[b.definesKey()]
	remove := func(name string) {
		defines = slices.DeleteFunc(defines, func(d define) bool {
			option, _ := d.option()
			return option.Name == name
		})
	}
	for _, name := range removed {
		before := len(defines)
		if remove(name); len(defines) == before {
			b.Progress.Warn(fmt.Sprintf("-U %s: no such option was given with -D", name))
		}
	}
	for _, text := range added {
		d := define{Text: text, Replaced: map[gpu.Vendor]string{}}
		option, err := d.option()
		if err != nil {
			return err
		}
		for _, vendor := range b.GPUs.Vendors() {
			t, err := b.toolchain(vendor)
			if err != nil {
				return err
			}
			d.Replaced[vendor] = t.Variables()[option.Name]
		}
		remove(option.Name)
		defines = append(defines, d)
	}
	for _, d := range defines[:max(0, len(defines)-len(added))] {
		b.Progress.Note("keeping the earlier -D " + d.Text)
	}
	if len(added)+len(removed) == 0 {
		return nil
	}
	kept[b.definesKey()] = defines
	data, err := json.MarshalIndent(kept, "", "  ")
	if err != nil {
		return err
	}
	return files.WriteAtomic(b.definesFile(), append(data, '\n'), 0o666)
}
