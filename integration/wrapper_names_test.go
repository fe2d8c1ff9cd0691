package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestWrapperThatChoosesFlagsByNameGetsThem(t *testing.T) {
	t.Parallel()
	const passed = "uncached: a wrapper's jobs may depend on file names"
	clang, nvidia := testenv.LLVMTool(t, 19, "clang"), testenv.NVIDIA(t, 12)
	for name, c := range map[string]struct{ compiler, source, linkFlag string }{
		"gcc":   {"gcc", "m.c", "-Wl,--defsym=linked=1"},
		"clang": {clang, "m.c", "-Wl,--defsym=linked=1"},
		"hip":   {clang + " -nogpuinc -nogpulib --offload-arch=gfx90a", "m.hip", "-Wl,--defsym=linked=1"},
		"nvcc":  {nvidia.Compiler + " -ccbin " + nvidia.HostCompiler, "m.cu", "-Xlinker=--defsym=linked=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const text = "int plain; int main(void) { return 0; }\n"
			p := testenv.FromMap(t, map[string]string{c.source: text, "fast-" + c.source: text, "d/keep": "", "cc": "#!/bin/sh\n" +
				`case "$*" in *fast*) more=-Dplain=chosen;; *special*) more=` + c.linkFlag + ";; esac\nexec " + c.compiler + ` $more "$@"` + "\n"})
			p.MustExec("chmod", "+x", "cc")
			symbols := func(line string) string {
				args := strings.Fields("launch ./cc " + line)
				p.MustRun(args...)
				return p.MustExec("nm", args[len(args)-1]).Stdout
			}
			assert.Contains(t, symbols("-c "+c.source+" -o d/m.o"), "plain")
			assert.Contains(t, symbols("d/m.o -o d/app"), "plain")
			assert.Zero(t, launchCounters(t, p)[passed], "names that the wrapper ignores")

			assert.Contains(t, symbols("-c "+c.source+" -o d/fast.o"), "chosen")
			assert.Contains(t, symbols("d/m.o -o special"), "linked")
			assert.Equal(t, 2, launchCounters(t, p)[passed])
			assert.Contains(t, symbols("-c fast-"+c.source+" -o d/m.o"), "chosen")
			if name == "gcc" {
				assert.Contains(t, symbols(c.source+" -o fast"), "chosen")
			}
		})
	}
}
