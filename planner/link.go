package planner

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
)

var (
	sharedFile  = lazyregexp.New(`\.so(\.[0-9]+)*$`)
	libraryFile = lazyregexp.New(`/|\.(a|o|so(\.[0-9]+)*)$`)
	// Code compiled with these needs them at link too, for their run-time libraries.
	runtimeFlag = lazyregexp.New(`^(-f(no-)?sanitize=|--coverage$|-fprofile-(arcs|generate|instr-generate)|-pg$|-pthread$|-stdlib=|-fopenmp(=|$))`)
)

// planLink gathers what the target and its libraries need at link.
func (p *planner) planLink(n *node, t *Target) error {
	t.Link = Link{Codegen: p.codegen(n), Target: n.Name, Name: path.Base(t.Output), Shared: n.Kind == manifest.Shared}
	link := &t.Link
	link.Flags = slices.Clone(p.Flags.LD)
	compileFlags := slices.Concat(p.Flags.C, p.Flags.CXX, p.Profile.Flags)
	var libs, sharedDirs []string
	for _, library := range n.linked() {
		if library != n && library.Kind != manifest.Headers {
			file := path.Join(p.vendorDir(n.vendor), library.File())
			t.Libraries = append(t.Libraries, Library{Target: library.Name, Shared: library.Kind == manifest.Shared})
			if library.Kind == manifest.Shared {
				sharedDirs = append(sharedDirs, path.Dir(file))
				continue // it has linked its own needs
			}
		}
		if library.GPUs != nil && !n.isOpen() && library.isOpen() && library.mode.rdc {
			if has := p.archsOf(library); slices.ContainsFunc(link.Archs, func(arch string) bool { return !slices.Contains(has, arch) }) {
				return library.At.Key("gpus").Errorf("make it sealed or shared, or give its users the same gpus",
					"the device link of %q needs the relocatable code of %q for every arch", n.Name, library.Name)
			}
		}
		if err := p.checkPrebuilt(library); err != nil {
			return err
		}
		link.OpenMP = link.OpenMP || library.OpenMP
		link.Compress = link.Compress || library.Compress && library.isOpen() && library.mode.rdc
		link.LibDirs = append(link.LibDirs, marked(library.lists.LibDirs)...)
		link.Flags = append(link.Flags, marked(library.lists.LinkFlags)...)
		libs = appendLibs(libs, marked(library.lists.Libs))
		compileFlags = slices.Concat(compileFlags, library.lists.PublicFlags, library.lists.Flags, library.lists.HostFlags)
	}
	link.Flags = append(RuntimeFlags(compileFlags), link.Flags...)
	if err := p.planDeviceFlags(n, link); err != nil {
		return err
	}

	for _, dep := range n.walk(func(dep *node) bool { return dep.Kind != manifest.Executable })[1:] {
		if dep.Kind == manifest.CodeObject {
			t.CodeObjects = append(t.CodeObjects, dep.Name)
		}
	}
	packages, err := p.packagesOf(n.withLibraries())
	if err != nil {
		return err
	}
	for _, found := range packages {
		libs = appendLibs(libs, found.addToLink(link))
	}
	sharedDirs = append(sharedDirs, t.addLibs(libs)...)
	link.LibDirs = firstOfEach(link.LibDirs)
	if n.Kind != manifest.Static {
		dirs := slices.Concat(sharedDirs, link.LibDirs)
		// A one-file program carries the project's prebuilt libraries along, in lib/.
		if slices.ContainsFunc(dirs, func(dir string) bool { return !path.IsAbs(dir) }) {
			dirs = append(dirs, path.Join(p.vendorDir(n.vendor), "lib"))
		}
		link.RunPaths = p.runPaths(t.Output, dirs)
	}
	return nil
}

func (p *planner) planDeviceFlags(n *node, link *Link) error {
	if !link.RDC || n.isOpen() {
		return nil
	}
	for _, library := range slices.Backward(n.linked()) {
		if library != n && (!library.isOpen() || !library.mode.rdc || library.Kind == manifest.Headers) {
			continue
		}
		settings, err := p.languageSettings(library, Settings{Codegen: link.Codegen, Flags: library.compileFlags()}, HIP)
		if err != nil {
			return err
		}
		link.DeviceFlags = append(link.DeviceFlags, DeviceFlags{settings.Flags, settings.ArchFlags})
	}
	return nil
}

// appendLibs moves a library that is named again to its later place, where it
// serves both. Repeats within one list stay: they are how archives that need
// each other get linked.
func appendLibs(libs, later []string) []string {
	return append(slices.DeleteFunc(libs, func(lib string) bool { return slices.Contains(later, lib) }), later...)
}

// addLibs sorts libs into names and files, and returns the folders of the shared files.
func (t *Target) addLibs(libs []string) (sharedDirs []string) {
	for _, lib := range libs {
		if !isLibraryFile(lib) {
			t.Link.Libs = append(t.Link.Libs, lib)
			continue
		}
		shared := sharedFile.MatchString(lib)
		library := Library{Path: lib, Shared: shared}
		repeat := slices.Contains(t.Libraries, library)
		if !repeat {
			t.Libraries = append(t.Libraries, library)
		}
		// Files precede names in a link, and GNU ld reads an archive only where it stands.
		if t.Vendor == gpu.NVIDIA && strings.HasSuffix(lib, ".a") && (repeat || len(t.Link.Libs) > 0) {
			t.Link.Flags = append(t.Link.Flags, lib)
		}
		if shared {
			sharedDirs = append(sharedDirs, path.Dir(lib))
		}
	}
	return sharedDirs
}

// isLibraryFile tells a path from a name. ":libm.so.6" is a name, in the linker's own syntax.
func isLibraryFile(lib string) bool {
	return libraryFile.MatchString(lib) && !strings.HasPrefix(lib, ":")
}

func (p *planner) checkPrebuilt(n *node) error {
	for _, lib := range n.lists.Libs {
		if !isLibraryFile(lib) || p.makers[lib] != nil {
			continue
		}
		if _, err := os.Stat(p.abs(mark(lib))); err != nil {
			return n.At.Key("libs").Item(lib).Errorf("a path is relative to the manifest; a bare name such as \"m\" is searched for",
				"library %q does not exist", lib)
		}
	}
	return nil
}

// runPaths lets output find shared libraries in dirs. Folders that move with
// the project are named from $ORIGIN.
func (p *planner) runPaths(output string, dirs []string) []string {
	var paths []string
	for _, dir := range dirs {
		if path.Base(dir) == "stubs" {
			continue // CUDA's stand-ins for the driver, which must never be loaded
		}
		if !path.IsAbs(dir) {
			relative, _ := filepath.Rel(p.abs(path.Dir(output)), p.abs(dir)) // both are absolute
			dir = strings.TrimSuffix("$ORIGIN/"+relative, "/.")
		}
		paths = append(paths, dir)
	}
	return firstOfEach(paths)
}

// RuntimeFlags picks the compile flags that a link needs too.
func RuntimeFlags(compileFlags []string) []string {
	return lastOfEach(slices.DeleteFunc(slices.Clone(compileFlags), func(flag string) bool { return !runtimeFlag.MatchString(flag) }))
}
