package doctor

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/show/ui"
)

func (c *checker) checkCMake(ctx context.Context, forNVIDIA bool) {
	oldest, purpose := "3.25", "HIP"
	if forNVIDIA {
		oldest, purpose = "3.28", "HIP on NVIDIA"
	}
	tools := filepath.Join(toolchain.Prefixes(c.view), "tools", "bin")
	cure := "export PATH=" + ui.Quote([]string{tools}) + `:"$PATH"`
	if !c.view.Exists(filepath.Join(tools, "cmake")) {
		cure = toolchain.CondaCreate(c.view, "tools", "cmake", "ninja") + " && " + cure
	}

	path, found := c.view.LookPath("cmake")
	if !found {
		c.add(Failed, "cmake", cure, "not on PATH; only projects with a CMakeLists.txt need it")
		return
	}
	banner, err := exec.CommandContext(ctx, path, "--version").Output()
	version := regexp.MustCompile(`\d+(\.\d+)+`).FindString(string(banner))
	switch {
	case err != nil:
		c.add(Failed, "cmake", cure, "%s --version: %v", path, err)
	case slices.Compare(numbers(version), numbers(oldest)) < 0:
		c.add(Failed, "cmake", cure, "%s is %s; a CMake project needs %s for %s", path, version, oldest, purpose)
	default:
		c.ok("cmake", "%s (%s)", path, version)
	}
}

// numbers returns the parts of a version.
func numbers(version string) (parts []int) {
	for _, digits := range regexp.MustCompile(`\d+`).FindAllString(version, -1) {
		number, _ := strconv.Atoi(digits)
		parts = append(parts, number)
	}
	return parts
}
