package bazel

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// The workspace's folders. The project's files lie in one of their own, where
// no name, such as "external", can mean anything to Bazel.
const (
	sourceFolder = "project"
	outputFolder = "build" // under Bazel's folder for outputs
	ownFolder    = "hipbuild"
)

// The marks of defs.bzl. No argument can hold a NUL, so until spellMarks no text passes for one.
const (
	binMark     = "\x00BIN\x00"
	sourceMark  = "\x00SOURCE\x00"
	unitMark    = "\x00UNIT\x00"
	objectsMark = "\x00OBJECTS\x00"
	outputMark  = "\x00OUTPUT\x00"
)

// spellMarks writes a command as defs.bzl reads it.
func spellMarks(words []string) []string {
	spelled, marks := make([]string, len(words)), strings.NewReplacer("@", "@AT@", "\x00", "@")
	for i, word := range words {
		spelled[i] = marks.Replace(word)
	}
	return spelled
}

func headerFolder(vendor gpu.Vendor) string { return path.Join(ownFolder, string(vendor), "include") }

// isOurs reports whether a path of the plan is the project's or a build's, and not the machine's.
func isOurs(file string) bool { return file != "" && !path.IsAbs(file) }

// name returns the workspace's name for a file or folder that isOurs.
func (e *exporter) name(file string) string {
	if rest, ok := strings.CutPrefix(file, runner.Build); ok {
		return path.Join(outputFolder, rest)
	}
	abs := filepath.Join(e.Project.Dir, file)
	for !within(e.needsTop, abs) {
		e.needsTop = filepath.Dir(e.needsTop)
	}
	relative, _ := filepath.Rel(e.top, abs) // both are absolute
	return path.Join(sourceFolder, relative)
}

func within(dir, file string) bool {
	relative, err := filepath.Rel(dir, file)
	return err == nil && filepath.IsLocal(relative)
}

func (e *exporter) isMade(file string) bool {
	return strings.HasPrefix(file, runner.Build) || e.generated[path.Clean(file)]
}

// label declares a file as an input, and links it into the workspace if it is a source.
func (e *exporter) label(file string) string {
	name := e.name(file)
	if strings.ContainsAny(name, `:\`) || strings.ContainsFunc(name, unicode.IsControl) || slices.Contains(packageFiles, path.Base(name)) {
		e.fail(fmt.Errorf("%q cannot be a file of a Bazel workspace; rename it", file))
	}
	if e.isMade(file) {
		return ":" + name
	}
	e.links[name] = filepath.Join(e.Project.Dir, file)
	return name
}

func (e *exporter) labels(files []string) (labels []string) {
	for _, file := range files {
		labels = append(labels, e.label(file))
	}
	return labels
}

// projectPath spells a source's path as the rest of the plan does. An absolute
// one becomes relative, since Bazel compiles only what is in the workspace.
func (e *exporter) projectPath(source string) string {
	if relative, err := filepath.Rel(e.Project.Dir, source); err == nil && path.IsAbs(source) {
		return relative
	}
	return strings.Replace(source, manifest.BuildDir, runner.Build, 1)
}

// sourceFolders lists the project's folders that hold sources of t.
func (e *exporter) sourceFolders(t *planner.Target) (dirs []string) {
	for _, source := range t.Sources {
		if dir := path.Dir(e.projectPath(source.Path)); !e.isMade(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// packageFiles would make a package of their folder.
var packageFiles = []string{"BUILD", "BUILD.bazel"}

// place is where an action finds a file.
func (e *exporter) place(file string) string {
	switch {
	case !isOurs(file):
		return file
	case e.isMade(file):
		return binMark + "/" + e.name(file)
	}
	return e.name(file)
}

// command is a compiler's command line, moved into the workspace.
type command struct {
	words   []string
	files   []string // the project's files that it names
	folders []string // the project's folders that it searches
	forced  []string // headers that it includes before the source
}

// relocate rewrites the paths in a command that was meant to run in the project's folder.
func (e *exporter) relocate(vendor gpu.Vendor, words []string) (c command) {
	marks := strings.NewReplacer(runner.Root, e.name("."), runner.Build, binMark+"/"+outputFolder)
	for _, arg := range cmdline.GCC.Parse(words) {
		if arg.Is(cmdline.HeaderDir|cmdline.LibraryDir) && !arg.Is(cmdline.Incomplete) {
			for _, place := range e.searchPlaces(vendor, &c, arg.Value) {
				c.words = append(c.words, arg.WithValue(place).Text...)
			}
			continue
		}
		for _, word := range arg.Text {
			if prefix, file := e.fileIn(word); file != "" && !arg.Is(cmdline.Language|cmdline.Macro) {
				word, c.files = prefix+e.place(file), append(c.files, file)
			}
			c.words = append(c.words, marks.Replace(word))
		}
	}
	return c
}

// fileIn splits a word that ends in one of the project's files.
func (e *exporter) fileIn(word string) (prefix, file string) {
	for at := range len(word) {
		if at > 0 && !namesFile(word[:at]) {
			continue
		}
		file := strings.TrimPrefix(word[at:], runner.Root+"/")
		if e.generated[path.Clean(file)] {
			return word[:at], file
		}
		if info, err := os.Stat(filepath.Join(e.Project.Dir, file)); err == nil && isOurs(file) && info.Mode().IsRegular() {
			return word[:at], file
		}
	}
	return "", ""
}

// filePrefix matches what precedes a path in "@flags.txt" or "-Wl,--version-script=api.map".
var filePrefix = lazyregexp.New(`^(@|-T|-include|-.+[=,])$`)

func namesFile(prefix string) bool {
	return filePrefix.MatchString(prefix) && !strings.HasSuffix(prefix, "soname=")
}

// searchPlaces returns the folders that stand for dir in an action.
func (e *exporter) searchPlaces(vendor gpu.Vendor, c *command, dir string) []string {
	switch {
	case dir == planner.IncludeDir(vendor):
		return []string{headerFolder(vendor)}
	case toolchain.IsSupportDir(dir):
		return []string{e.copySupport(vendor, dir)}
	case !isOurs(dir) || e.isMade(dir):
		return []string{e.place(dir)}
	}
	c.folders = append(c.folders, dir)
	if e.generatesInProject {
		return []string{e.name(dir), binMark + "/" + e.name(dir)}
	}
	return []string{e.name(dir)}
}

// copySupport brings along hipbuild's mends to HIP's headers, which no other machine has.
func (e *exporter) copySupport(vendor gpu.Vendor, dir string) string {
	folder := path.Join(ownFolder, string(vendor), path.Base(dir))
	if !e.copied[folder] {
		e.copied[folder] = true
		e.fail(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				e.contents[path.Join(folder, name)], err = os.ReadFile(filepath.Join(dir, name))
			}
			return err
		}))
	}
	return folder
}

// headers returns the labels of all that sources may include, under any setting of their macros.
func (e *exporter) headers(t *planner.Target, sources []string, c command) []string {
	scanner := includes.Scanner{View: e.Files, Avoid: e.BuildDir}
	for _, dir := range c.folders {
		scanner.Dirs = append(scanner.Dirs, includes.Dir{Path: filepath.Join(e.Project.Dir, dir)})
	}
	for _, name := range c.forced {
		e.fail(scanner.Follow(includes.Dir{Path: e.Project.Dir}, name))
	}
	for _, file := range slices.Concat(sources, c.files) {
		if !e.isMade(file) {
			abs := e.Abs(file)
			e.fail(scanner.Follow(includes.Dir{Path: filepath.Dir(abs)}, filepath.Base(abs)))
		}
	}
	var labels []string
	for _, g := range e.plan.Generators {
		if !slices.Contains(t.Generators, g.Name) {
			continue
		}
		for _, output := range g.Outputs {
			labels = append(labels, e.label(output))
		}
		// What a generated file will include is not known yet.
		for _, dir := range slices.Concat(c.folders, e.sourceFolders(t)) {
			e.fail(scanner.FollowAll(e.Abs(dir)))
		}
	}
	for _, found := range scanner.Files {
		file, _ := filepath.Rel(e.Project.Dir, found.Path) // both are absolute
		if !found.Foreign && !within(e.BuildDir, found.Path) && !e.isMade(file) {
			labels = append(labels, e.label(file))
		}
	}
	// A source is a header as well only if some file includes it.
	included := map[string]bool{}
	for _, found := range scanner.Files {
		for _, name := range found.Names {
			included[path.Base(name)] = true
		}
	}
	onlySources := map[string]bool{}
	for _, source := range sources {
		onlySources[e.label(source)] = !included[path.Base(source)]
	}
	slices.Sort(labels)
	return slices.DeleteFunc(slices.Compact(labels), func(label string) bool { return onlySources[label] })
}
