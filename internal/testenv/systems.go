package testenv

import (
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// System is a machine with a recent ROCm, which scripts/make-system.sh describes.
type System struct {
	Name     string // of its folder among the set-up's
	Clang    int
	ROCm     string
	Compiler string // the one that discovery must choose
	Flags    string // that it needs when called by hand, where Debian's HIP is there too
	Env      []string
}

// The systems. All have HIP 6.4's headers and runtime.
var (
	Debian21  = System{Name: "debian-sid", Clang: 21, ROCm: "/usr", Compiler: "/usr/bin/clang++-21"}
	ROCm18    = System{Name: "opt-rocm", Clang: 18, ROCm: "/opt/rocm", Compiler: "/opt/rocm/bin/amdclang++", Flags: "-isystem/opt/rocm/include"}
	TheRock23 = System{
		Name: "therock", Clang: 23, ROCm: "/opt/therock", Compiler: "/opt/therock/bin/amdclang++", Env: []string{"ROCM_PATH=/opt/therock"},
		Flags: "-isystem/opt/therock/include --rocm-device-lib-path=/opt/therock/lib/llvm/amdgcn/bitcode",
	}
)

// On runs the project's commands on a system, whose /usr and /opt they see. CMake 4 and Ninja are on PATH there.
func On(system System) Option {
	return func(p *Project) {
		needsTools(p.t)
		require.FileExists(p.t, filepath.Join(prefixes(), system.Name, "recipe"), mendHint)
		p.enter = []string{Repository("scripts", "enter.sh"), system.Name}
		p.Env = append(append(p.Env, "ROCM_PATH="), system.Env...)
	}
}
