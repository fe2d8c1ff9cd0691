package clang

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

var recordedVersions = []int{18, 19, 21, 22, 23}

// recorded returns a job list that testdata/record.sh took from a real clang.
func recorded(t *testing.T, major int, name string) []job {
	t.Helper()
	archive, err := txtar.ParseFile(fmt.Sprintf("testdata/clang-%d.txtar", major))
	require.NoError(t, err)
	at := slices.IndexFunc(archive.Files, func(f txtar.File) bool { return f.Name == name })
	require.GreaterOrEqual(t, at, 0, name)
	answer, err := readAnswer(strings.ReplaceAll(string(archive.Files[at].Data), "WORK/", runner.Work+"/"))
	require.NoError(t, err)
	return answer.jobs
}

func recordedPlan(t *testing.T, major int, name string) *compilePlan {
	t.Helper()
	plan, err := understand(recorded(t, major, name), inWork("source.hip"))
	require.NoError(t, err)
	return plan
}

func onEachVersion(t *testing.T, test func(t *testing.T, major int)) {
	for _, major := range recordedVersions {
		t.Run(fmt.Sprint("clang", major), func(t *testing.T) { test(t, major) })
	}
}

func TestEveryRecordedCompileSplitsPerArch(t *testing.T) {
	onEachVersion(t, func(t *testing.T, major int) {
		for name, want := range map[string]form{"plain": finished, "rdc-new": embedded, "rdc-old": bundled} {
			plan := recordedPlan(t, major, name)
			assert.Equal(t, want, plan.form, name)
			assert.ElementsMatch(t, []string{"gfx90a:xnack+", "gfx1030"}, plan.archs(), name)
			assert.True(t, plan.hostRunsEarly(), name)
			for i, pass := range plan.passes {
				back, unknown := backEnd(pass.parse.job)
				assert.Empty(t, unknown, name)
				assert.Equal(t, []string{irName}, back.inputs(), name)
				assert.Equal(t, pass.parse.output(), back.output(), name)
				assert.Equal(t, irName, frontEnd(pass.parse.job).output(), name)

				own := slices.Concat(pass.parse.job, slices.Concat(pass.then...), slices.Concat(pass.generate...))
				other, _, _ := strings.Cut(plan.passes[1-i].arch, ":")
				assert.NotContains(t, strings.Join(own, " "), other, "%s: an arch's keys must not show the others", name)
			}
		}
	})
}

func TestCodeGenerationIsTakenOutOfTheLinkerWrappersOneRun(t *testing.T) {
	plan := recordedPlan(t, 23, "plain")
	assert.Empty(t, plan.joins)
	assert.Contains(t, plan.host.inputs(), plan.joined)
	for _, pass := range plan.passes {
		require.Len(t, pass.generate, 2)
		assert.Equal(t, []string{pass.output()}, pass.generate[0].inputs())
		assert.Equal(t, []string{pass.generate[0].output()}, pass.generate[1].inputs())
		assert.Contains(t, pass.generate[1], "--device-compiler=amdgcn-amd-amdhsa=-O2")
	}
}

func TestTheArchMayBeInTheTripleAlone(t *testing.T) {
	jobs := recorded(t, 23, "triple")
	jobs[0] = jobs[0].without("-target-cpu")
	plan, err := understand(jobs, inWork("source.hip"))
	require.NoError(t, err)
	assert.Equal(t, []string{"gfx90a"}, plan.archs())
}

func TestAMDsDebugFlagSurvivesTheSplit(t *testing.T) {
	const flag = "-gheterogeneous-dwarf=diexpression"
	back, unknown := backEnd(slices.Insert(recordedPlan(t, 19, "plain").passes[0].parse.job, 2, flag))
	assert.Empty(t, unknown)
	assert.Contains(t, back, flag)
}

func TestAnUnknownFlagIsNamedAndKeepsItsPassWhole(t *testing.T) {
	back, unknown := backEnd(slices.Insert(recordedPlan(t, 23, "plain").passes[0].parse.job, 2, "-fnew-idea=3"))
	assert.Nil(t, back)
	assert.Equal(t, "-fnew-idea", unknown)
}

func TestTheTranslatorGetsAnOutputOfItsOwn(t *testing.T) {
	pass := recordedPlan(t, 21, "spirv").passes[0]
	require.Equal(t, spirvArch, pass.arch)
	steps, _, err := oldLinkSteps(recorded(t, 21, "spirv-link"))
	require.NoError(t, err)
	for _, jobs := range [][]job{pass.then, steps} {
		require.Len(t, jobs, 2)
		assert.Equal(t, []string{jobs[0].output()}, jobs[1].inputs())
		assert.NotEqual(t, jobs[0].output(), jobs[1].output())
	}
}

func TestTheWrappersOptionsArePartedFromTheHostsLink(t *testing.T) {
	onEachVersion(t, func(t *testing.T, major int) {
		wrapper, host, err := splitWrapperJob(recorded(t, major, "link-new"))
		require.NoError(t, err)
		assert.Contains(t, strings.Join(wrapper, " "), "-amdgpu-early-inline-all")
		assert.Equal(t, major > 18, compressFlags(wrapper) != nil)
		assert.Equal(t, "out.o", host.output())
		assert.Equal(t, []string{"input.o"}, host.inputs())
		assert.NotRegexp(t, `compress|amdgpu| -- `, strings.Join(host, " "))
	})
}

func TestTheOldDriversDeviceLinkIsOneStep(t *testing.T) {
	onEachVersion(t, func(t *testing.T, major int) {
		steps, made, err := oldLinkSteps(recorded(t, major, "link-old"))
		require.NoError(t, err)
		require.Len(t, steps, 1)
		assert.Equal(t, []string{inputsStandIn}, steps[0].inputs())
		assert.Equal(t, imageName, steps[0].output())
		assert.Equal(t, "hipv4-amdgcn-amd-amdhsa--gfx90a", made.ids.device)
		assert.Regexp(t, "^x86_64-", made.hostTriple)
		assert.Equal(t, []string{"-compress"}, made.compress)
	})
}

// Whatever a later clang drops or moves, the answer is a plan or a refusal, never a crash.
func TestDisturbedJobListsAreRefusedOrSound(t *testing.T) {
	onEachVersion(t, func(t *testing.T, major int) {
		for _, name := range []string{"plain", "rdc-new", "rdc-old", "link-new", "link-old"} {
			jobs := recorded(t, major, name)
			for i := range jobs {
				fewer := slices.Delete(slices.Clone(jobs), i, i+1)
				_, compileErr := understand(fewer, inWork("source.hip"))
				assert.NotNil(t, cmdline.AsCannotSplit(compileErr), "%s without job %d", name, i)
				if _, _, err := oldLinkSteps(fewer); err != nil {
					assert.NotNil(t, cmdline.AsCannotSplit(err))
				}
				_, _, wrapperErr := splitWrapperJob(fewer)
				assert.NotNil(t, cmdline.AsCannotSplit(wrapperErr))
			}
		}
	})
}
