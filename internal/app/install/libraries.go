package install

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

func isLibrary(t *manifest.Target) bool {
	return t != nil && (t.Kind == manifest.Static || t.Kind == manifest.Shared || t.Kind == manifest.Headers)
}

func (in *installer) planned(name string, vendor gpu.Vendor) *planner.Target {
	for _, t := range in.plan.Targets {
		if t.Name == name && t.Vendor == vendor {
			return t
		}
	}
	return nil
}

// below returns the libraries among names and those that they depend on, dependencies first.
func (in *installer) below(vendor gpu.Vendor, names ...string) []*manifest.Target {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[name] = true
	}
	var found []*manifest.Target
	for _, t := range slices.Backward(in.Project.Targets) {
		if !wanted[t.Name] || !t.Builds(string(vendor)) {
			continue
		}
		lists, _ := t.For(string(vendor)) // the plan has read them
		for _, dep := range lists.Deps {
			wanted[dep] = wanted[dep] || isLibrary(in.Project.Target(dep))
		}
		if isLibrary(t) {
			found = append(found, t)
		}
	}
	slices.Reverse(found)
	return found
}

// describeLibraries also adds the headers and prebuilt files that the libraries need.
func (in *installer) describeLibraries(vendor gpu.Vendor, named []string) (libraries []cmake.Library, err error) {
	for _, t := range in.below(vendor, named...) {
		l := cmake.Library{Name: t.Name, Kind: t.Kind}
		for _, visible := range in.below(vendor, t.Name) {
			lists, _ := visible.For(string(vendor))
			foreign, err := in.addHeaders(visible, vendor, lists)
			if err != nil {
				return nil, err
			}
			l.Includes, l.Packages = append(l.Includes, foreign...), append(l.Packages, lists.Packages...)
			l.Defines, l.Flags = append(l.Defines, lists.PublicDefines...), append(l.Flags, lists.PublicFlags...)
		}
		l.Defines, l.Flags = in.forUsers(l.Defines, l.Flags)
		if err := in.describeLink(&l, t, vendor); err != nil {
			return nil, err
		}
		libraries = append(libraries, l)
	}
	if len(libraries) > 0 {
		err = in.addOwnHeaders(vendor)
	}
	return libraries, err
}

func (in *installer) describeLink(l *cmake.Library, t *manifest.Target, vendor gpu.Vendor) error {
	if t.Kind == manifest.Headers {
		lists, _ := t.For(string(vendor))
		l.Deps = slices.DeleteFunc(lists.Deps, func(name string) bool { return !isLibrary(in.Project.Target(name)) })
		l.Codegen.OpenMP = t.OpenMP
		return in.describePrebuilt(l, vendor, lists.LibDirs, lists.Libs, lists.LinkFlags)
	}
	p := in.planned(t.Name, vendor)
	l.File = in.place(vendor, t.File())
	open := t.Kind == manifest.Static && !t.Sealed
	if l.Codegen.OpenMP = p.Link.OpenMP && t.Kind == manifest.Static; open {
		l.Codegen = p.Link.Codegen
	}
	var libs []string
	for _, needed := range p.Libraries {
		// An RDC archive ends in the shared or sealed library that has linked it.
		switch dep := in.planned(needed.Target, vendor); {
		case dep == nil:
			libs = append(libs, needed.Path)
		case open || needed.Shared || dep.Sealed || !dep.Link.RDC:
			l.Deps = append(l.Deps, dep.Name)
		}
	}
	if t.Kind == manifest.Shared {
		return nil
	}
	return in.describePrebuilt(l, vendor, p.Link.LibDirs, append(libs, p.Link.Libs...), p.Link.Flags)
}

// describePrebuilt installs the prebuilt libraries that lie in the project, and names the others as they are.
func (in *installer) describePrebuilt(l *cmake.Library, vendor gpu.Vendor, dirs, libs, flags []string) error {
	var ownDirs []string
	for _, dir := range dirs {
		if filepath.IsAbs(dir) {
			l.LibDirs = append(l.LibDirs, dir)
		} else {
			ownDirs = append(ownDirs, dir)
		}
	}
	for _, lib := range libs {
		switch file := in.findPrebuilt(ownDirs, lib); {
		case file == "":
			l.Libs = append(l.Libs, lib)
		case filepath.IsAbs(lib):
			l.Prebuilt = append(l.Prebuilt, lib)
		default:
			name := in.place(vendor, filepath.Join("lib", filepath.Base(file)))
			l.Prebuilt = append(l.Prebuilt, name)
			if err := in.add(name, file); err != nil {
				return err
			}
		}
	}
	l.LinkFlags = slices.DeleteFunc(slices.Clone(flags), namesBuildDir)
	return nil
}

// forUsers keeps every macro as the library was compiled with it, and drops other flags that need the build folder.
func (in *installer) forUsers(defines, flags []string) (allDefines, otherFlags []string) {
	for i := 0; i < len(flags); i++ {
		define, isDefine := strings.CutPrefix(flags[i], "-D")
		switch {
		case isDefine && define == "" && i+1 < len(flags):
			i++
			defines = append(defines, flags[i])
		case isDefine:
			defines = append(defines, define)
		case i+1 < len(flags) && namesBuildDir(flags[i+1]) && !strings.HasPrefix(flags[i+1], "-"):
			i++ // an option, with its value
		case !namesBuildDir(flags[i]):
			otherFlags = append(otherFlags, manifest.Fill(flags[i], manifest.BuildDir, in.BuildDir))
		}
	}
	for _, define := range defines {
		allDefines = append(allDefines, manifest.Fill(define, manifest.BuildDir, in.BuildDir))
	}
	return allDefines, otherFlags
}

func namesBuildDir(word string) bool {
	return strings.Contains(word, runner.Build) || strings.Contains(word, manifest.BuildDir)
}

func (in *installer) findPrebuilt(dirs []string, lib string) string {
	var candidates []string
	if strings.ContainsAny(lib, "/.") {
		candidates = append(candidates, lib)
	}
	for _, dir := range dirs {
		candidates = append(candidates, dir+"/lib"+lib+".so", dir+"/lib"+lib+".a")
	}
	for _, candidate := range candidates {
		path := in.Abs(strings.Replace(candidate, manifest.BuildDir, in.BuildDir, 1))
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// addPrebuiltShared installs the shared libraries that a target finds from
// $ORIGIN outside the build's own, since the prefix will lie too far from them.
func (in *installer) addPrebuiltShared(t *planner.Target) error {
	var dirs []string
	for _, runPath := range t.Link.RunPaths {
		if rest, ok := strings.CutPrefix(runPath, "$ORIGIN"); ok {
			dirs = append(dirs, filepath.Join(filepath.Dir(in.Abs(t.Output)), rest))
		}
	}
	if len(dirs) == 0 {
		return nil
	}
	needed, err := sharedlibs.Needed(in.Abs(t.Output), sharedlibs.Env{Getenv: func(string) string { return "" }})
	own := filepath.Join(in.BuildDir, in.Profile.Name, string(t.Vendor)) + "/"
	for _, library := range needed {
		if err == nil && slices.Contains(dirs, filepath.Dir(library.Path)) && !strings.HasPrefix(library.Path, own) {
			err = in.add(in.place(t.Vendor, filepath.Join("lib", filepath.Base(library.Name))), library.Path)
		}
	}
	return err
}
