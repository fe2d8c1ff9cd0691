package cmake

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Package describes installed libraries to find_package. Relative paths start at the prefix.
type Package struct {
	Project, Version string
	GPUs             gpu.Selection
	Libraries        map[gpu.Vendor][]Library // dependencies first
}

// Library is what a user of an installed target needs.
type Library struct {
	Name string
	Kind manifest.Kind
	File string
	// Codegen is set for an archive that leaves its linking to its users.
	Codegen                            planner.Codegen
	Includes, Defines, Flags, Packages []string
	Deps                               []string
	Prebuilt, LibDirs, Libs, LinkFlags []string
}

const banner = "# Written by hipbuild install, format 1.\n"

var notInCMakeNames = lazyregexp.New(`[^A-Za-z0-9_.+-]+`)

func cmakeName(name string) string { return notInCMakeNames.ReplaceAllString(name, "_") }

// VendorHeaders is the folder of the headers that differ between vendors.
func (p Package) VendorHeaders(vendor gpu.Vendor) string {
	return filepath.Join("include", cmakeName(p.Project)+"-"+string(vendor))
}

// file is in lower case, which find_package tries for any spelling of the name.
func (p Package) file(suffix string) string {
	name := cmakeName(p.Project)
	return filepath.Join("lib", "cmake", name, strings.ToLower(name)+"-"+suffix+".cmake")
}

// Files returns the package's files by path. There are none without a library.
func (p Package) Files() map[string][]byte {
	contents := map[string][]byte{}
	var vendors []gpu.Vendor
	for _, vendor := range p.GPUs.Vendors() {
		if len(p.Libraries[vendor]) > 0 {
			p.addVendor(contents, vendor)
			vendors = append(vendors, vendor)
		}
	}
	if vendors == nil {
		return contents
	}
	for name, content := range scriptsIn("package", "modules") {
		contents[filepath.Join(filepath.Dir(p.file("")), name)] = content
	}
	contents[p.file("config")] = fmt.Appendf(nil, banner+`if(CMAKE_VERSION VERSION_LESS 3.25)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "%[1]s needs CMake 3.25 or later.")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/hipbuild-package.cmake")
_hipbuild_load_package(%[1]s "${CMAKE_CURRENT_LIST_DIR}" %[2]s)
`, cmakeName(p.Project), strings.Trim(fmt.Sprint(vendors), "[]"))
	if version := p.Version; version != "" {
		major, _, _ := strings.Cut(version, ".")
		contents[p.file("config-version")] = fmt.Appendf(nil, banner+`set(PACKAGE_VERSION %s)
if(PACKAGE_FIND_VERSION_MAJOR EQUAL %s AND NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
`, version, major)
	}
	return contents
}

// addVendor declares one vendor's targets through the functions of hipbuild-package.cmake.
func (p Package) addVendor(contents map[string][]byte, vendor gpu.Vendor) {
	archs := p.GPUs.Archs(vendor)
	if vendor == gpu.NVIDIA {
		archs = nvcc.CMakeArchs(archs)
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%sset(archs %s)\n", banner, quote(list(archs...)))
	for _, l := range p.Libraries[vendor] {
		fmt.Fprintf(&out, "\n_hipbuild_import(%s", cmakeName(l.Name))
		argument := func(keyword string, render func(string) string, values ...string) {
			if values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == "" }); len(values) > 0 {
				fmt.Fprintf(&out, "\n  %s", keyword)
			}
			for _, value := range values {
				fmt.Fprintf(&out, " %s", render(value))
			}
		}
		text := func(s string) string { return quote(literal(s)) }
		argument(cmp.Or(map[manifest.Kind]string{manifest.Shared: "SHARED"}[l.Kind], "STATIC"), inPrefix, l.File)
		argument("MODES", cmakeName, modes(l)...)
		argument("INCLUDES", inPrefix, append([]string{"include", p.VendorHeaders(vendor)}, l.Includes...)...)
		plain, header := splitDefines(l.Defines)
		if header != nil {
			name := filepath.Join(p.VendorHeaders(vendor), "hipbuild", "defines", cmakeName(l.Name)+".h")
			contents[name] = header
			argument("FORCED_HEADER", inPrefix, name)
		}
		// With -D, none passes for a keyword such as SHARED.
		argument("DEFINES", func(s string) string { return quote("-D" + s) }, plain...)
		argument("FLAGS", quote, shellWords(l.Flags...))
		argument("PACKAGES", func(s string) string { return quote(strings.ReplaceAll(s, " ", "")) }, l.Packages...)
		argument("DEPS", cmakeName, l.Deps...)
		argument("LIB_DIRS", text, l.LibDirs...)
		argument("PREBUILT", inPrefix, l.Prebuilt...)
		argument("LIBS", func(s string) string { return text("-l" + s) }, l.Libs...)
		argument("LINK_FLAGS", text, ui.Quote(l.LinkFlags))
		out.WriteString(")\n")
	}
	contents[p.file(string(vendor))] = out.Bytes()
}

var plainDefine = lazyregexp.New(`^\w+(=[\w.+-]*)?$`)

// splitDefines puts into a header the macros that a command line may not carry whole:
// CMake drops those with parameters or a #, splits lists at ; and [, and nvcc splits at commas.
func splitDefines(defines []string) (plain []string, header []byte) {
	var text []byte
	inHeader := map[string]bool{}
	for _, define := range defines {
		head, value, hasValue := strings.Cut(define, "=")
		name, _, _ := strings.Cut(head, "(")
		if plainDefine.MatchString(define) && !inHeader[name] {
			plain = append(plain, define)
			continue
		}
		if inHeader[name] = true; !hasValue {
			value = "1"
		}
		value, _, _ = strings.Cut(value, "\n") // as compilers do with -D
		text = fmt.Appendf(text, "#undef %s\n#define %s %s\n\n", name, head, value)
	}
	if text == nil {
		return plain, nil
	}
	return plain, append([]byte("/* Written by hipbuild install: public defines of a library. */\n"), text...)
}

func inPrefix(path string) string {
	if filepath.IsAbs(path) {
		return quote(path)
	}
	return `"${prefix}/` + escape(path) + `"`
}

func modes(l Library) (names []string) {
	c := l.Codegen
	for name, on := range map[string]bool{
		"rdc": c.RDC, "legacy": c.RDC && c.Legacy, "device-lto": c.RDC && c.DeviceLTO, "host-lto": c.HostLTO, "openmp": c.OpenMP,
	} {
		if on {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
