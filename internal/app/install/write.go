package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/manifest"
)

// write replaces each file by rename, so that a program which is running keeps its old one.
// Each project has a record of its own in the prefix, so that none overwrites another's files.
func (in *installer) write(ctx context.Context, prefix string) (installed []string, err error) {
	record := owned.Open(prefix, filepath.Join(prefix, recordsFolder, url.PathEscape(in.Project.Name)+".txt"))
	names := slices.AppendSeq(slices.Collect(maps.Keys(in.copies)), maps.Keys(in.written))
	// An index goes last, so that it names no file that is not there yet.
	isIndex := func(name string) int { return map[string]int{".index": 1}[filepath.Ext(name)] }
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(isIndex(a)-isIndex(b), cmp.Compare(a, b)) })
	earlierCode := in.installedCode(prefix)
	if !record.Exists() {
		if err := in.inherit(record, prefix, names, earlierCode); err != nil {
			return nil, err
		}
	}
	var refusals []error
	for _, name := range names {
		content, _, err := in.read(name)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(prefix, name)
		refusals = append(refusals, record.Check(path, owned.ContentOf(path), owned.File(cache.Sum(content))))
	}
	if err := errors.Join(refusals...); err != nil {
		return nil, err
	}
	for _, name := range names {
		content, mode, err := in.read(name)
		if err == nil {
			err = cmp.Or(ctx.Err(), record.WriteFile(filepath.Join(prefix, name), content, mode))
		}
		if err != nil {
			return installed, err
		}
		installed = append(installed, filepath.Join(prefix, name))
	}
	return installed, record.Remove(slices.DeleteFunc(earlierCode, func(path string) bool { return slices.Contains(installed, path) })...)
}

func (in *installer) read(name string) ([]byte, fs.FileMode, error) {
	source := in.copies[name]
	if source == "" {
		return in.written[name], 0o644, nil
	}
	content, err := files.ReadRegular(source)
	if info, absent := os.Stat(source); absent == nil && info.Mode()&0o100 != 0 {
		return content, 0o755, err
	}
	return content, 0o644, err
}

// installedCode lists the files that the prefix has for the code-object targets.
func (in *installer) installedCode(prefix string) (paths []string) {
	for _, t := range in.plan.Targets {
		dir := filepath.Join(prefix, codeFolder(t.Vendor))
		if t.Kind != manifest.CodeObject {
			continue
		}
		if index, err := jit.ReadIndex(dir, t.Name); err == nil {
			for _, file := range index.Files() {
				paths = append(paths, filepath.Join(dir, file))
			}
		}
	}
	return paths
}

// inherit takes over an installation from before there were records. It is known by its
// package, by the indexes of its code objects, or by files that this build folder has made.
func (in *installer) inherit(record *owned.Record, prefix string, names, code []string) error {
	hasPackage := slices.ContainsFunc(slices.Collect(maps.Keys(in.written)), func(name string) bool {
		earlier, _ := files.ReadRegular(filepath.Join(prefix, name))
		return bytes.HasPrefix(earlier, []byte("# Written by hipbuild install"))
	})
	var errs []error
	for _, path := range code {
		errs = append(errs, record.Note(path, owned.ContentOf(path)))
	}
	for _, name := range names {
		path := filepath.Join(prefix, name)
		source, err := filepath.EvalSymlinks(in.copies[name])
		if hasPackage || in.copies[name] != "" && err == nil && in.Record(source).Wrote(source, owned.ContentOf(path)) {
			errs = append(errs, record.Inherit(path))
		}
	}
	return errors.Join(errs...)
}
