package bazel

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/bazelbuild/buildtools/build"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

//go:embed rules
var rules embed.FS

const (
	buildFileName = "BUILD.bazel"
	banner        = "# Written by `hipbuild export bazel`, which will overwrite it."
	emptyFolder   = ownFolder + "/empty"
)

// addFrame adds the files that are the same in every workspace.
func (e *exporter) addFrame() {
	for _, name := range []string{"defs.bzl", "nvcc_steps.sh"} {
		content, err := rules.ReadFile("rules/" + name)
		e.contents[path.Join(ownFolder, name)] = content
		e.fail(err)
	}
	starlark := func(kind build.FileType, statements ...build.Expr) []byte {
		comment := &build.CommentBlock{Comments: build.Comments{After: []build.Comment{{Token: banner}}}}
		return build.Format(&build.File{Type: kind, Stmt: append([]build.Expr{comment}, statements...)})
	}
	e.contents["MODULE.bazel"] = starlark(build.TypeModule)
	e.contents["WORKSPACE.bazel"] = starlark(build.TypeWorkspace)
	statements := []build.Expr{call("exports_files", list([]string{"defs.bzl", "nvcc_steps.sh"}))}
	for _, vendor := range e.GPUs.Vendors() {
		statements = append(statements, call("filegroup", assign("name", text(string(vendor)+"_headers")),
			assign("srcs", call("glob", list([]string{string(vendor) + "/**"}))), assign("visibility", list([]string{"//:__pkg__"}))))
	}
	e.contents[path.Join(ownFolder, buildFileName)] = starlark(build.TypeBuild, statements...)

	// Bazel 7 fetches these repositories though nothing here uses them.
	settings := banner + "\ncommon:offline --noenable_bzlmod --experimental_repository_disable_download\n" +
		"common:offline --repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1\n"
	for _, name := range []string{"bazel_skylib", "rules_cc", "rules_java", "rules_license", "rules_proto", "rules_python"} {
		settings += fmt.Sprintf("common:offline --override_repository=%s=%%workspace%%/%s\n", name, emptyFolder)
	}
	for _, name := range []string{"WORKSPACE", "cc/BUILD", "java/BUILD"} {
		e.contents[path.Join(emptyFolder, name)] = nil
	}
	e.contents[".bazelrc"] = []byte(settings + "build --incompatible_strict_action_env\ntry-import %workspace%/user.bazelrc\n")
	e.contents[".bazelignore"] = []byte(emptyFolder + "\n")
}

// write replaces an earlier export in dir, and refuses to replace anything else.
func (e *exporter) write(dir string) error {
	record := workspace.ExportRecord(dir)
	if !record.Exists() {
		if err := e.inherit(record, dir); err != nil {
			return err
		}
	}
	e.contents[buildFileName] = e.file.format()
	// Bazel's globs would take in any file that is left, so each must be ours to remove.
	var errs []error
	for _, path := range record.Paths(dir) {
		errs = append(errs, record.Check(path, owned.ContentOf(path), ""))
	}
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	if err := record.RemoveAll(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(e.contents)) {
		if err := record.WriteFile(filepath.Join(dir, name), e.contents[name], 0o644); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.links)) {
		link := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(link), 0o777); err != nil {
			return err
		}
		if err := record.Symlink(relativeLink(link, e.links[name]), link); err != nil {
			return err
		}
	}
	return nil
}

// relativeLink lets the workspace move together with the project.
func relativeLink(link, target string) string {
	from, fromErr := filepath.EvalSymlinks(filepath.Dir(link))
	to, toErr := filepath.EvalSymlinks(filepath.Dir(target))
	relative, err := filepath.Rel(from, filepath.Join(to, filepath.Base(target)))
	if errors.Join(fromErr, toErr, err) != nil {
		return target
	}
	return relative
}

// inherit takes over an export from before there were records, and refuses any other folder that is not empty.
func (e *exporter) inherit(record *owned.Record, dir string) error {
	if entries, _ := os.ReadDir(dir); len(entries) == 0 {
		return nil
	}
	if earlier, _ := files.ReadRegular(filepath.Join(dir, buildFileName)); !bytes.HasPrefix(earlier, []byte(banner)) {
		return diag.Usagef("%s holds other files than an earlier export; name an empty folder with --output", dir)
	}
	errs := []error{record.Inherit(filepath.Join(dir, buildFileName))}
	for name := range e.contents {
		errs = append(errs, record.Inherit(filepath.Join(dir, name)))
	}
	for _, folder := range []string{sourceFolder, ownFolder} {
		_ = filepath.WalkDir(filepath.Join(dir, folder), func(path string, _ fs.DirEntry, _ error) error {
			if target, err := os.Readlink(path); err == nil {
				errs = append(errs, record.Note(path, owned.Link(target)))
			}
			return nil
		})
	}
	return errors.Join(errs...)
}
