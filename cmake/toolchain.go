// Package cmake writes toolchain files that give a CMake project hipbuild's
// compilers and launcher, and the packages through which one finds installed libraries.
package cmake

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/manifest"
)

// Toolchain files carry support, installed packages carry package, and both carry modules.
//
//go:embed support package modules
var scripts embed.FS

func scriptsIn(dirs ...string) map[string][]byte {
	contents := map[string][]byte{}
	for _, dir := range dirs {
		_ = fs.WalkDir(scripts, dir, func(name string, _ fs.DirEntry, _ error) error {
			if content, err := scripts.ReadFile(name); err == nil {
				contents[strings.TrimPrefix(name, dir+"/")] = content
			}
			return nil
		})
	}
	return contents
}

// Toolchain is what one vendor's toolchain file says.
type Toolchain struct {
	Vendor gpu.Vendor
	GPUs   gpu.Selection

	Compiler, Version string   // clang or nvcc
	HostCompiler      string   // may be empty on AMD
	Flags, HostFlags  []string // that Compiler needs; that let a host source call HIP
	BinDir, LibDir    string   // of LLVM's tools; of the GPU runtime
	ROCm, HIPInclude  string
	HIPVersion        string

	Program  string // the path of hipbuild
	RDC      bool
	LTO      manifest.LTO
	CXX      string             // "hip", "host" or empty
	Options  []Option           // the last of a name wins
	Profiles []manifest.Profile // HIPBUILD_PROFILE chooses among them
}

// setting is a variable that the support files read.
type setting struct{ name, value string }

// Write puts VENDOR.cmake into dir, with the files that it needs, and returns its path.
// It leaves alone each file that would not change, so that no build tree reconfigures.
func (t Toolchain) Write(dir string) (string, error) {
	tree := scriptsIn("support", "modules")
	tree[".gitignore"] = []byte("*\n")
	headers := filepath.Join("include", string(t.Vendor))
	for name, content := range deviceheader.Files(t.GPUs, t.Vendor) {
		tree[filepath.Join(headers, name)] = content
	}
	if t.Vendor == gpu.NVIDIA {
		tree["nvidia/bin/nvcc"] = t.launchScript(t.Compiler)
		tree["nvidia/bin/hipconfig"] = fmt.Appendf(nil, hipconfigScript, ui.Quote([]string{t.HIPVersion}))
	} else if t.hipcc() != "" {
		tree["amd/bin/hipcc"] = t.launchScript(t.hipcc())
	}
	name := string(t.Vendor) + ".cmake"
	var err error
	if tree[name], err = t.render(filepath.Join(dir, headers)); err != nil {
		return "", err
	}
	record := owned.Open(dir, filepath.Join(dir, RecordName))
	if !record.Exists() && exists(filepath.Join(dir, "hipbuild-setup.cmake")) {
		if err := record.Inherit(dir); err != nil {
			return "", err
		}
	}
	for _, file := range slices.Sorted(maps.Keys(tree)) {
		mode := fs.FileMode(0o666)
		if bytes.HasPrefix(tree[file], []byte("#!")) {
			mode = 0o777
		}
		if err := record.WriteFile(filepath.Join(dir, file), tree[file], mode); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, name), nil
}

func (t Toolchain) render(headers string) ([]byte, error) {
	if strings.ContainsAny(strings.Join(t.Flags, ""), " \t\"'\\$#;") {
		return nil, diag.Usagef("CMake cannot identify a compiler that needs the flags %q; install the toolchain in a folder without spaces, quotes, $ or #", t.Flags)
	}
	var out bytes.Buffer
	out.WriteString("# Written by hipbuild for this machine, format 1. `hipbuild cmake` writes it again.\n")
	fmt.Fprintf(&out, "set(HIPBUILD_VENDOR %s CACHE INTERNAL \"\")\n", t.Vendor)
	for _, s := range append(t.settings(), setting{"HEADER_OPTIONS", shellWords("-isystem", headers)}) {
		fmt.Fprintf(&out, "set(_HIPBUILD_%s %s CACHE INTERNAL \"\")\n", s.name, quote(s.value))
	}
	if archiver := t.archiver(); archiver != "" {
		fmt.Fprintf(&out, "set(CMAKE_AR %s CACHE FILEPATH \"\")\n", quote(archiver+"ar"))
		fmt.Fprintf(&out, "set(CMAKE_RANLIB %s CACHE FILEPATH \"\")\n", quote(archiver+"ranlib"))
	}
	out.WriteString("\nfunction(_hipbuild_offer_options)\n")
	t.writeOptions(&out)
	t.writeProfiles(&out)
	out.WriteString("  set(_hipbuild_offered \"${_hipbuild_offered}\" PARENT_SCOPE)\nendfunction()\n\n")
	out.WriteString("include(\"${CMAKE_CURRENT_LIST_DIR}/hipbuild-setup.cmake\")\n")
	return out.Bytes(), nil
}

// hipconfigScript answers what FindHIP asks in every build. The real one goes by the environment, and prefers AMD.
const hipconfigScript = `#!/bin/sh
case $1 in
--platform) echo nvidia ;;
--compiler) echo nvcc ;;
--runtime) echo cuda ;;
--version) echo %s ;;
*) HIP_PLATFORM=nvidia exec hipconfig "$@" ;;
esac
`

// launchScript runs a compiler through hipbuild, for tools that take a compiler and no launcher.
func (t Toolchain) launchScript(compiler string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\nexec %s \"$@\"\n", ui.Quote([]string{t.Program, "launch", compiler}))
}
