package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// futureClang builds as clang 22 does, but its job list has gone through the sed script in the file "changes".
const futureClang = `
-- future/clang++ --
#!/bin/sh
case " $* " in
*" -### "*) clang++-22 "$@" 2>&1 | sed -E -f "$(dirname "$0")/changes" | sed "s,HERE,$(dirname "$0"),g" >&2 ;;
*) exec clang++-22 "$@" ;;
esac
-- future/llvm-offload-binary --
#!/bin/sh
llvm-offload-binary-22 "$@" && printf '\011' | dd of="$2" bs=1 seek=4 conv=notrunc status=none
-- future/clang-linker-wrapper --
#!/bin/sh
echo "clang-linker-wrapper: error: no such option any more" >&2
exit 1
`

func TestACompilerFromTheFutureRunsWhole(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ changes, cause string }{
		"job":    {`/llvm-offload-binary/a \ "/bin/true" "--polish"`, "unknown job list: true writes no file"},
		"format": {`s,"[^"]*/llvm-offload-binary","HERE/llvm-offload-binary",`, "an offload binary of version 9"},
		"link":   {`s,"[^"]*/clang-linker-wrapper","HERE/clang-linker-wrapper",`, "device-link: clang-linker-wrapper: error: no such option"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, futureClang+amdArchiveCase+"-- hipbuild.toml --\n[project]\ngpus = ['gfx90a']\n"+
				"[toolchain.amd]\ncompiler = 'future/clang++'\n"+leanTarget("app", "executable", `"kernel.hip", "add.hip", "twice.hip", "main.cpp"`, "rdc = true"))
			p.Write("future/changes", c.changes+"\n")
			report := p.Build()
			assert.Equal(t, 1, strings.Count(report.Stderr, "warning:"), report.Stderr)
			assert.Contains(t, report.Stderr, c.cause)
			assert.NotZero(t, report.Counts.WholeDriver)
			assert.Zero(t, report.Counts.Failed)
			assert.Contains(t, testenv.MachineCode(t, p.Path(amdApp))["gfx90a"], "compute")
			assert.Contains(t, p.MustRun("cache", "stats").Stdout, "uncached: ")

			launch := launchLikeStock(t, p, rdcCommands, p.Path("future/clang++"), "--offload-new-driver", "--offload-arch=gfx90a")
			assert.Equal(t, 1, strings.Count(launch.Stderr, "hipbuild: warning:"), launch.Stderr)
			assert.Contains(t, launch.Stderr, c.cause)
		})
	}
}

// LLVM 24 has no old offload driver, so that even a plain link is a job of the linker wrapper.
func TestLinksSplitWithoutTheOldOffloadDriver(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase+`
-- clang++ --
#!/bin/sh
for arg; do shift; [ "$arg" = --no-offload-new-driver ] || set -- "$@" "$arg"; done
exec clang++-22 --offload-new-driver "$@"
`)
	launchLikeStock(t, p, rdcCommands, p.Path("clang++"), "--offload-arch=gfx90a")
	assertNothingRanWhole(t, p)
}
