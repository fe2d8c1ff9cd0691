package install

import (
	"bytes"
	"cmp"
	_ "embed" // for the package's functions
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmakelang"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
)

//go:embed hipbuild-package.cmake
var packageModule []byte

const banner = "# Written by hipbuild install, format 1.\n"

var notInCMakeNames = lazyregexp.New(`[^A-Za-z0-9_.+-]+`)

func cmakeName(name string) string { return notInCMakeNames.ReplaceAllString(name, "_") }

func (in *installer) packageName() string { return cmakeName(in.Project.Name) }

// packageFile is in lower case, which find_package tries for any spelling of the name.
func (in *installer) packageFile(suffix string) string {
	return filepath.Join("lib", "cmake", in.packageName(), strings.ToLower(in.packageName())+"-"+suffix+".cmake")
}

func (in *installer) addPackage(vendors []gpu.Vendor) error {
	if len(vendors) == 0 {
		return nil
	}
	modules, err := cmakelang.Modules()
	if err != nil {
		return err
	}
	modules["hipbuild-package.cmake"] = packageModule
	for name, content := range modules {
		in.written[filepath.Join(filepath.Dir(in.packageFile("")), name)] = content
	}
	name := in.packageName()
	in.written[in.packageFile("config")] = fmt.Appendf(nil, banner+`if(CMAKE_VERSION VERSION_LESS 3.25)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "%[1]s needs CMake 3.25 or later.")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/hipbuild-package.cmake")
_hipbuild_load_package(%[1]s "${CMAKE_CURRENT_LIST_DIR}" %[2]s)
`, name, strings.Trim(fmt.Sprint(vendors), "[]"))
	if version := in.Project.Version; version != "" {
		major, _, _ := strings.Cut(version, ".")
		in.written[in.packageFile("config-version")] = fmt.Appendf(nil, banner+`set(PACKAGE_VERSION %s)
if(PACKAGE_FIND_VERSION_MAJOR EQUAL %s AND NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
`, version, major)
	}
	return nil
}

// renderVendor declares one vendor's targets through the functions of hipbuild-package.cmake.
func (in *installer) renderVendor(vendor gpu.Vendor, libraries []library) []byte {
	archs := in.GPUs.Archs(vendor)
	if vendor == gpu.NVIDIA {
		archs = nvcc.CMakeArchs(archs)
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%sset(archs %s)\n", banner, cmakelang.Quote(cmakelang.List(archs...)))
	for _, l := range libraries {
		fmt.Fprintf(&out, "\n_hipbuild_import(%s", cmakeName(l.name))
		argument := func(keyword string, render func(string) string, values ...string) {
			if values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return v == "" || namesBuildDir(v) }); len(values) > 0 {
				fmt.Fprintf(&out, "\n  %s", keyword)
			}
			for _, value := range values {
				fmt.Fprintf(&out, " %s", render(value))
			}
		}
		literal := func(s string) string { return cmakelang.Quote(cmakelang.Literal(s)) }
		argument(cmp.Or(map[manifest.Kind]string{manifest.Shared: "SHARED"}[l.kind], "STATIC"), inPrefix, l.file)
		argument("MODES", cmakeName, modes(l)...)
		argument("INCLUDES", inPrefix, append([]string{"include", in.vendorHeaders(vendor)}, l.includes...)...)
		argument("DEFINES", literal, l.defines...)
		argument("FLAGS", cmakelang.Quote, cmakelang.Words(slices.DeleteFunc(l.flags, namesBuildDir)...))
		argument("PACKAGES", func(s string) string { return cmakelang.Quote(strings.ReplaceAll(s, " ", "")) }, l.packages...)
		argument("DEPS", cmakeName, l.deps...)
		argument("LIB_DIRS", literal, l.libDirs...)
		argument("PREBUILT", inPrefix, l.prebuilt...)
		argument("LIBS", func(s string) string { return literal("-l" + s) }, l.libs...)
		argument("LINK_FLAGS", literal, ui.Quote(l.linkFlags))
		out.WriteString(")\n")
	}
	return out.Bytes()
}

func inPrefix(path string) string {
	if filepath.IsAbs(path) {
		return cmakelang.Quote(path)
	}
	return `"${prefix}/` + cmakelang.Escape(path) + `"`
}

func modes(l library) (names []string) {
	c := l.codegen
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
