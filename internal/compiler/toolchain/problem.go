package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// ErrNotFound matches the error of a search in which a part of the toolchain is absent altogether.
var ErrNotFound = errors.New("toolchain not found")

// Problem is a fault of the installation.
type Problem struct {
	What   string
	Cure   string // for a person to carry out: a shell command, where one can
	absent bool
}

func (p *Problem) Error() string { return p.What + "\n  to mend it: " + p.Cure }

// Is makes a Problem match ErrNotFound.
func (p *Problem) Is(target error) bool { return p.absent && target == ErrNotFound }

func absent(cure, format string, args ...any) error {
	return &Problem{What: fmt.Sprintf(format, args...), Cure: cure, absent: true}
}

// InstallPackages is the command that installs these packages if apt has them all, and else asks for what.
func InstallPackages(what string, packages ...string) string {
	// apt-cache fails only if it knows none of them.
	known, _ := ask(context.Background(), "apt-cache", append([]string{"show", "--no-all-versions"}, packages...)...)
	for _, name := range packages {
		if !strings.Contains(known, "Package: "+name+"\n") {
			return "install " + what
		}
	}
	command := "apt-get install " + strings.Join(packages, " ")
	if _, err := exec.LookPath("sudo"); err == nil {
		return "sudo " + command
	} else if os.Geteuid() != 0 {
		return "as root: " + command
	}
	return command
}

// InstallClang is the cure that installs a clang with the tools that HIP needs.
func InstallClang(major int) string {
	return InstallPackages(fmt.Sprintf("a ROCm, or an LLVM with clang and lld, of LLVM version %d or later", major),
		strings.Fields(fmt.Sprintf("clang-%[1]d clang-tools-%[1]d lld-%[1]d llvm-%[1]d", major))...)
}

// CondaCreate is the command that installs conda-forge's packages where the search looks.
func CondaCreate(v *files.View, prefix string, packages ...string) string {
	dir := strings.ReplaceAll(filepath.Join(Prefixes(v), prefix), "'", `'\''`)
	create := fmt.Sprintf(" create -y -p '%s' -c conda-forge %s", dir, strings.Join(packages, " "))
	for _, client := range []string{"micromamba", "mamba", "conda"} {
		if _, found := v.LookPath(client); found {
			return client + create
		}
	}
	return "install micromamba, then: micromamba" + create
}

// InstallCUDA is the command that installs the compiler of CUDA 12 or 13.
func InstallCUDA(v *files.View, major int) string {
	version := map[int]string{12: "12.9", 13: "13.0"}[major]
	return CondaCreate(v, fmt.Sprint("cuda-", major), "cuda-version="+version,
		"cuda-nvcc-impl cuda-nvcc-tools cuda-cudart-dev cuda-cuobjdump cuda-profiler-api cuda-cccl cuda-driver-dev")
}
