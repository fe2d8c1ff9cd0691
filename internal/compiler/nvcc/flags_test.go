package nvcc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/planner"
)

func TestTheNewestArchGetsPTX(t *testing.T) {
	codes := func(lto bool, archs ...string) string {
		return strings.ReplaceAll(strings.Join(gencodes(archs, lto), ""), "-gencodearch=", " ")
	}
	assert.Equal(t, " compute_90,code=[sm_90] compute_100,code=[sm_100,compute_100]", codes(false, "sm_100", "sm_90"))
	assert.Equal(t, " compute_80,code=[lto_80] compute_86,code=[lto_86,compute_86]", codes(true, "sm_80", "sm_86"))
	assert.Equal(t, " compute_75,code=[compute_75] compute_80,code=[sm_80,compute_80]", codes(false, "compute_75", "sm_80", "compute_80"))
	assert.Equal(t, " compute_75,code=[sm_75] compute_80,code=[sm_80,compute_80] compute_90a,code=[sm_90a,compute_90a]",
		codes(false, "sm_75", "sm_80", "sm_90a"), "sm_90a's PTX serves no later GPU")
}

func TestGCCFlagsPassThroughNVCC(t *testing.T) {
	for given, want := range map[string]string{
		"-Werror -Wall -Os":              "-Xcompiler=-Werror -Wall -Xcompiler=-Os",
		"-Werror all-warnings -O2":       "-Werror all-warnings -O2",
		"-Werror=format -std=gnu++20":    "-Xcompiler=-Werror=format -std=c++20",
		"-D A=1,2 -Xptxas -O1 -unheard":  `-DA=1\,2 -Xptxas -O1 -unheard`,
		"-iquote src -Xcompiler -Werror": "-Xcompiler=-iquote -Xcompiler=src -Xcompiler -Werror",
	} {
		assert.Equal(t, want, strings.Join(Translate(strings.Fields(given)), " "))
	}
	device, host := splitLinkFlags(strings.Fields("-Xnvlink -w -Wl,-z,now -Xcompiler -pg,-s -maxrregcount=32 -Xlinker --as-needed -unheard"))
	assert.Equal(t, "-Xnvlink -w -maxrregcount=32", strings.Join(device, " "))
	assert.Equal(t, "-Wl,-z,now -pg -s -Xlinker --as-needed -unheard", strings.Join(host, " "))
}

func TestOnlyALevelForHostCodeReplacesTheProfiles(t *testing.T) {
	for flags, replaces := range map[string]bool{"-O2": true, "-Xcompiler -O2": true, "-Xcompiler=-g,-Os": true, "-Xptxas -O1": false, "-Xcicc -O1": false} {
		assert.Equal(t, replaces, hasFlag(strings.Fields(flags), setsOptimisation.MatchString), flags)
	}
}

func TestJobLinesAreReadAsTheShellWould(t *testing.T) {
	args, plain := shellWords(`"$DIR/cicc" "/usr/bin"/g++ -D "A=\"a\n\" \$x" '$y z' a\ b ""`, map[string]string{"DIR": "/d d"})
	assert.True(t, plain)
	assert.Equal(t, []string{"/d d/cicc", "/usr/bin/g++", "-D", `A="a\n" $x`, "$y z", "a b", ""}, args)
	for _, line := range []string{`a "$HOME"`, "a `b`", "a > b", "a; b", "a *.o", `a "b`, "a ~/b"} {
		_, plain := shellWords(line, nil)
		assert.False(t, plain, line)
	}
}

func TestAnUnknownStepIsRefused(t *testing.T) {
	for _, text := range []string{"#$ newtool -o /HIPBUILD_WORK/result\n", "#$ ptxas -arch=sm_80 a.ptx\n", ""} {
		_, err := parseJobList(text)
		assert.ErrorContains(t, err, string(cmdline.UnknownJobs), text)
	}
}

func TestABuildWithOtherOptionsIsAnotherUnit(t *testing.T) {
	unit := func(s planner.Settings) string { return unitOf(planner.Compile{Settings: &s, Unit: "k"}) }
	plain := unit(planner.Settings{})
	assert.NotEqual(t, plain, unit(planner.Settings{Defines: []string{"REAL=float"}}))
	assert.NotEqual(t, plain, unit(planner.Settings{Flags: []string{"-DREAL=float"}}))
	assert.Equal(t, plain, unit(planner.Settings{Codegen: planner.Codegen{Archs: []string{"sm_90"}}, Flags: []string{"-Xptxas", "-O1"}}))
}
