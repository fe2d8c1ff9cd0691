package deviceheader_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

const oddName = "lab \"apu\" ??/ \\ é\n1"

// install writes the headers for a list of GPUs, and a source beside them.
func install(t *testing.T, vendor gpu.Vendor, source string, names ...string) string {
	t.Helper()
	sel, err := gpu.Resolve(names, map[string]gpu.Device{oddName: {Arch: "gfx908", Chiplets: 2}}, nil, nil)
	require.NoError(t, err)
	dir := t.TempDir()
	headers := deviceheader.Files(sel, vendor)
	headers["a.c"] = []byte("#include <hipbuild/device.h>\n" + source)
	for name, text := range headers {
		require.NoError(t, files.WriteAtomic(filepath.Join(dir, name), text, 0o666))
	}
	return dir
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return testenv.MustExec(t, cmd).Stdout
}

const showFacts = "FACTS HIPBUILD_COMPUTE_UNITS HIPBUILD_CHIPLETS HIPBUILD_WAVE_SIZE HIPBUILD_SHARED_BYTES\n"

// factsOf reads a preprocessor's output: the four macros, and the generated files that were read.
func factsOf(output string) string {
	facts := regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(output[strings.LastIndex(output, "FACTS ")+len("FACTS "):], "")
	words := strings.Fields(regexp.MustCompile(`HIPBUILD_\w+`).ReplaceAllString(facts, "?"))
	for _, match := range regexp.MustCompile(`(?m)^# 1 ".*hipbuild/device/([^"]+)" 1`).FindAllStringSubmatch(output, -1) {
		if match[1] != "dispatch.h" {
			words = append(words, match[1])
		}
	}
	return strings.Join(words, " ")
}

func TestEachClangPassReadsItsOwnFactsAlone(t *testing.T) {
	dir := install(t, gpu.AMD, showFacts, "mi250x", "mi300x", "mi300a", "gfx1100", "gfx11-generic", "amdgcnspirv", oddName, "a100")
	for _, major := range []int{19, 22} {
		pass := func(args ...string) string {
			common := []string{"-x", "hip", "-nogpuinc", "-nogpulib", "-mcode-object-version=6", "-isystem", ".", "-E", "a.c"}
			return factsOf(run(t, dir, testenv.LLVMTool(t, major, "clang++"), append(common, args...)...))
		}
		for arch, want := range map[string]string{
			"gfx90a:xnack-": "110 1 64 65536 gfx90a",
			"gfx942":        "228 6 64 65536 gfx942",
			"gfx1100":       "70 1 32 65536 gfx1100",
			"gfx908":        "? 2 64 65536 gfx908",
			"gfx11-generic": "? ? ? ? gfx11_generic",
			"amdgcnspirv":   "? ? ? ?",
		} {
			assert.Equal(t, want, pass("--offload-device-only", "--offload-arch="+arch), "clang %d", major)
		}
		assert.Equal(t, "? ? ? ? host.h", pass("--offload-host-only", "--offload-arch=gfx90a"))
		if major == 19 {
			assert.Equal(t, "70 1 64 65536 gfx1100", pass("--offload-device-only", "--offload-arch=gfx1100", "-mwavefrontsize64"))
		}
	}
}

func TestEachNVCCPassReadsItsOwnFactsAlone(t *testing.T) {
	dir := install(t, gpu.NVIDIA, showFacts, "a100", "h100", "sm_90a", "l4", "compute_89", "mi210")
	tc := testenv.NVIDIA(t, 12)
	for arch, want := range map[string]string{"sm_80": "108 1 32 49152 800", "sm_90a": "114 1 32 49152 900", "sm_89": "? ? ? ? 890"} {
		assert.Equal(t, want, factsOf(run(t, dir, tc.Compiler, "-x", "cu", "-isystem", ".", "-arch="+arch, "-E", "a.c")))
	}
}

func TestHostCodeGetsATableOfTheNamedGPUs(t *testing.T) {
	dir := install(t, gpu.AMD, `#include <stdio.h>
int main(void) {
  for (int i = 0; i < hipbuild_device_count(); i++) {
    const hipbuild_device d = hipbuild_devices()[i];
    printf("%s|%s %d %d %d %d;", d.name, d.arch, d.compute_units, d.chiplets, d.wave_size, d.shared_bytes);
  }
}`, "mi350x", "a100", oddName, "gfx11-generic")
	run(t, dir, testenv.Tool(t, "gcc"), "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I.", "a.c")
	assert.Equal(t, "AMD Instinct MI350X|gfx950 256 8 64 163840;"+oddName+"|gfx908 0 2 64 65536;", run(t, dir, filepath.Join(dir, "a.out")))
}
