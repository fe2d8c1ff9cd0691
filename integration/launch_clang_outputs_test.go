package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestLaunchCachesClangsSideFiles(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase+"-- out/keep --\n")
	clang := testenv.LLVMTool(t, 19, "clang++")
	for _, flags := range []string{"-nogpuinc -nogpulib --offload-arch=gfx90a -cuid=1 alone.hip", "main.cpp"} {
		command := strings.Fields("-O1 -g -gsplit-dwarf --coverage -fPIC -c -o out/x.o " + flags)
		p.MustExec(clang, command...)
		stock := outputDigests(t, p.Path("out"))
		require.Contains(t, stock, "/x.gcno")
		require.Contains(t, stock, "/x.dwo")
		delete(stock, "/x.o")
		for _, hit := range []bool{false, true} {
			require.NoError(t, os.RemoveAll(p.Path("out")))
			p.Write("out/keep", "")
			assert.Equal(t, hit, launched(p, append([]string{clang}, command...)...) == "")
			ours := outputDigests(t, p.Path("out"))
			delete(ours, "/x.o")
			assert.Equal(t, stock, ours)
			assert.Contains(t, p.Read("out/x.o"), p.Path("out/x.gcda"))
			assert.Contains(t, p.Read("out/x.o"), "out/x.dwo")
		}
		require.NoError(t, os.RemoveAll(p.Path("out")))
		p.Write("out/keep", "")
	}
	assertNothingRanWhole(t, p)
}

func TestLaunchCachesDeviceCodeAlone(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase, testenv.On(testenv.Debian21))
	const flags = " -O2 -nogpuinc -nogpulib --offload-arch=gfx90a ../alone.hip -o out.so\n"
	for _, script := range []string{
		`"$@" hipcc --genco --offload-arch=gfx1030` + flags,
		`"$@" clang++-21 --cuda-device-only --no-gpu-bundle-output -c` + flags,
	} {
		launchLikeStock(t, p, script)
		assert.Equal(t, p.Read("stock/out.so")[:4], p.Read("ours/out.so")[:4])
	}
	assertNothingRanWhole(t, p)
}

func TestLaunchSplitsHipccsCompileAndDeviceLink(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase, testenv.On(testenv.Debian21))
	const script = `"$@" -fgpu-rdc -nogpuinc -nogpulib --offload-arch=gfx90a -fPIC -shared ../kernel.hip ../add.hip ../twice.hip -o out.so` + "\n"
	launchLikeStock(t, p, script, "hipcc")
	assertNothingRanWhole(t, p)

	steered := launchLikeStock(t, p, "HIPCC_COMPILE_FLAGS_APPEND='-mllvm -amdgpu-function-calls=false' "+script, "hipcc")
	assert.Contains(t, steered.Stderr, "links device code with other flags")
}
