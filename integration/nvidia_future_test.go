package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// futureNVCC builds as CUDA 12 does, but its list of steps has gone through the sed script in the file "changes".
const futureNVCC = `
-- future/nvcc --
#!/bin/sh
case " $* " in
*" --dryrun --keep "*) "$REAL_NVCC" "$@" 2>&1 | sed -E -f "$(dirname "$0")/changes" | sed "s,FUTURE,$(dirname "$0"),g" >&2 ;;
*) exec "$REAL_NVCC" "$@" ;;
esac
-- future/ptxas --
#!/bin/sh
[ "$PTXAS_MODE" = new ] || { echo "ptxas fatal : no mode is set" >&2; exit 1; }
exec "$(dirname "$REAL_NVCC")/ptxas" "$@"
-- one.hip --
__global__ void one(int *x) { *x = 1; }
int main() {}
`

func TestAnNVCCFromTheFutureRunsWhole(t *testing.T) {
	t.Parallel()
	const ownPtxas = `s,^#\$ ptxas,#$ FUTURE/ptxas,`
	for name, c := range map[string]struct{ changes, cause string }{
		"step":     {`/^#\$ ptxas/a #$ polish --fast`, "unknown job list: it runs polish"},
		"failure":  {ownPtxas, "back-end: ptxas fatal : no mode is set"},
		"variable": {ownPtxas + "\n1i #$ PTXAS_MODE=new", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, nvidiaOneKernel+futureNVCC, testenv.Env("REAL_NVCC="+testenv.NVIDIA(t, 12).Compiler))
			p.Write("future/changes", c.changes+"\n")
			p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[toolchain.nvidia]\ncompiler = 'future/nvcc'\n")
			warnings := min(len(c.cause), 1)

			report := p.Build()
			assert.Equal(t, warnings, strings.Count(report.Stderr, "warning:"), report.Stderr)
			assert.Contains(t, report.Stderr, c.cause)
			assert.Equal(t, warnings, report.Counts.WholeDriver)
			assert.Contains(t, testenv.MachineCode(t, nvidiaOutput(p, "bin/one"))["sm_80"], "_Z3onePi")
			assert.Equal(t, warnings, strings.Count(p.MustRun("cache", "stats").Stdout, "uncached: "))

			said := p.MustRun("launch", p.Path("future/nvcc"), "-arch=sm_80", "-x", "cu", "-cubin", "one.hip").Stderr
			assert.Equal(t, warnings, strings.Count(said, "hipbuild: warning:"), said)
			assert.Contains(t, said, c.cause)
			assert.Contains(t, testenv.MachineCode(t, p.Path("one.cubin"))["sm_80"], "_Z3onePi")
		})
	}
}

func TestLaunchSpeaksAndEndsAsNVCCDoes(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- warns.cu --
__global__ void k() { int unused; }
-- bad.cu --
int f() { return missing; }
-- asm.cu --
__global__ void k() { asm("nonsense;"); }
`)
	nvcc := testenv.NVIDIA(t, 12).Compiler
	for line, words := range map[string][]string{
		"-arch=sm_70 -O1 -O2 -c warns.cu": {"nvcc warning : incompatible redefinition", "nvcc warning : Support for offline", `variable "unused"`},
		"-arch=sm_80 -c bad.cu":           {`bad.cu(1): error: identifier "missing"`},
		"-arch=sm_80 -cubin asm.cu":       {"Not a name of any known instruction"},
		"-arch=sm_1 -c warns.cu":          {"nvcc fatal"},
	} {
		want := p.Exec(nvcc, strings.Fields(line)...)
		for range map[bool]int{true: 2, false: 1}[want.Exit == 0] { // and again on a hit
			got := p.Run(launchLine([]string{"launch", nvcc}, line)...)
			assert.Equal(t, want.Exit, got.Exit, line)
			assert.NotContains(t, got.Stderr, "hipbuild: warning", line)
			for _, word := range words {
				assert.Contains(t, want.Stderr, word, line)
				assert.Equal(t, 1, strings.Count(got.Stderr, word), "%s\n%s", line, got.Stderr)
			}
		}
	}
}

func TestNVIDIAFlagsForPtxasReachLTO(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaOneKernel+`rdc = true
lto = true
gpu-flags = ["-Xptxas", "-dlcm=cg"]
-- one.hip --
__global__ void one(int *x) { x[0] = x[x[1]]; }
int main(int argc, char **) { if (argc > 1) one<<<1, 1>>>(nullptr); }
`)
	p.Build()
	assert.Contains(t, testenv.Disassembly(t, nvidiaOutput(p, "bin/one"))["sm_80"]["_Z3onePi"], "LDG.E.STRONG.GPU")
}
