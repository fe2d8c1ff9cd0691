// Package testenv serves tests that run hipbuild and real compilers. It fails
// a test whose tool is missing, and skips one only under -short.
package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const suiteVariable = "TEST_HIPBUILD_SUITE"

// Main is the body of a TestMain: it builds hipbuild once, and runs the tests.
func Main(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) error {
	dir, err := os.MkdirTemp("", "hipbuild-suite-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	clearSettings()
	if err := os.Setenv(suiteVariable, dir); err != nil {
		return err
	}
	// Snapshots end when this folder goes, and none of the caller's is touched.
	if err := os.Setenv("XDG_RUNTIME_DIR", dir); err != nil {
		return err
	}
	if flag.Parse(); !testing.Short() {
		if err := buildBinary(filepath.Join(dir, "bin", "hipbuild")); err != nil {
			return err
		}
	}
	m.Run() // the testing package exits with its result
	return nil
}

// buildBinary gives hipbuild the race detector if the tests have it.
func buildBinary(path string) error {
	race, cgo := "-race=false", "CGO_ENABLED=0"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		race, cgo = "-race", "CGO_ENABLED=1"
	}
	build := exec.Command("go", "build", race, "-buildvcs=false", "-o", path, "./cmd/hipbuild")
	build.Dir = Repository()
	build.Env = append(os.Environ(), cgo)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building hipbuild: %w\n%s", err, out)
	}
	return nil
}

// clearSettings keeps the caller's preferences, and a calling make, out of the tests.
func clearSettings() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HIPBUILD_") || strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for _, name := range strings.Fields(`MAKEFLAGS MFLAGS MAKELEVEL CPPFLAGS CFLAGS CXXFLAGS HIPFLAGS LDFLAGS
		ROCM_PATH HIP_PATH CUDA_PATH CUDA_HOME SOURCE_DATE_EPOCH NO_COLOR`) {
		_ = os.Unsetenv(name)
	}
	if _, err := os.Stat("/opt/rocm"); err == nil {
		_ = os.Setenv("ROCM_PATH", "/usr") // the tests expect Debian's HIP, which discovery would pass over
	}
}

// Repository joins elem to the root of the checkout.
func Repository(elem ...string) string {
	return filepath.Join(append([]string{repositoryRoot}, elem...)...)
}

// repositoryRoot is found from where the test starts, as -trimpath hides this file's own place.
var repositoryRoot = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Binary is the hipbuild under test.
func Binary(t testing.TB) string {
	needsTools(t)
	return filepath.Join(suiteDir(t), "bin", "hipbuild")
}

func suiteDir(t testing.TB) string {
	t.Helper()
	dir := os.Getenv(suiteVariable)
	require.NotEmpty(t, dir, "TestMain must call testenv.Main")
	return dir
}
