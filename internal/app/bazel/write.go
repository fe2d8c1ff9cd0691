package bazel

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/bazelbuild/buildtools/build"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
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
	if err := removeEarlier(dir); err != nil {
		return err
	}
	// First, since it is what marks the folder as an export.
	if err := files.WriteAtomic(filepath.Join(dir, buildFileName), e.file.format(), 0o644); err != nil {
		return err
	}
	for name, content := range e.contents {
		if err := files.WriteAtomic(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	for name, target := range e.links {
		link := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(link), 0o777); err != nil {
			return err
		}
		if err := os.Symlink(relativeLink(link, target), link); err != nil {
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

func removeEarlier(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	if earlier, _ := os.ReadFile(filepath.Join(dir, buildFileName)); !bytes.HasPrefix(earlier, []byte(banner)) {
		return diag.Usagef("%s holds other files than an earlier export; name an empty folder with --output", dir)
	}
	var linked []string
	err = filepath.WalkDir(filepath.Join(dir, sourceFolder), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			return fmt.Errorf("%s is no longer a link into the project, and may hold edits; move it away", name)
		}
		linked = append(linked, name)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		linked, err = nil, nil
	}
	for _, name := range slices.Backward(linked) {
		if err == nil {
			err = os.Remove(name)
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(dir, ownFolder))
}
