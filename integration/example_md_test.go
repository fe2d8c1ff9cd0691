package integration

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestExampleMD(t *testing.T) {
	t.Parallel()
	p := testenv.FromDir(t, testenv.Repository("examples", "md"), testenv.SharedCache())
	report := p.Build()
	assert.Equal(t, map[string][]string{"amd": {"gfx90a"}, "nvidia": {"sm_80"}}, report.Archs)
	assert.Zero(t, report.Counts.WholeDriver)
	p.MustRun("verify", "build/release/bin/md", "--gpus", "mi210,a100,h100")

	const kernel = "_ZN2md12force_kernelEPKNS_3VecEidPS0_Pd"
	amd := testenv.Disassembly(t, p.Path("build/release/amd/bin/md"))["gfx90a"][kernel]
	assert.Contains(t, amd, "global_atomic_add_f64", "the path for gfx90a")
	assert.NotContains(t, amd, "s_swappc", "calls across files are inlined")
	nvidia := testenv.Disassembly(t, p.Path("build/release/nvidia/bin/md"))["sm_80"][kernel]
	assert.Contains(t, nvidia, "SHFL.DOWN", "add_to_total is inlined")

	// The crystal's energy is a sum over the four shells of neighbours inside the cutoff.
	energy := func(r float64) float64 { return 4 * (math.Pow(r, -12) - math.Pow(r, -6)) }
	var want, got float64
	for shell, neighbours := range []float64{12, 6, 24, 12} {
		want += neighbours / 2 * (energy(math.Cbrt(4/0.8442)*math.Sqrt(float64(shell+1)/2)) - energy(2.5))
	}
	for _, vendor := range []string{"amd", "nvidia"} {
		out := p.MustExec(p.Path("build/release", vendor, "bin/md"), "--cpu").Stdout
		_, err := fmt.Sscanf(out, "864 atoms, 100 steps\nstart potential %f", &got)
		require.NoError(t, err, out)
		assert.InDelta(t, want, got, 1e-8)
		assert.Contains(t, out, "PASS")
	}
}
