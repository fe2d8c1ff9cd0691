package clang

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/planner"
)

func TestJobListIsUnquoted(t *testing.T) {
	jobs, remarks := parseJobs("clang version 19\n \"/bin/clang\" \"-D\" \"A=\\\"\\$x\ny\\\\\"\n \"ld\"\n")
	assert.Equal(t, []job{{"/bin/clang", "-D", "A=\"$x\ny\\"}, {"ld"}}, jobs)
	assert.Equal(t, []string{"clang version 19"}, remarks)
}

func TestUnknownJobListsAreRefused(t *testing.T) {
	source := inWork("a.hip")
	host := job{"clang", "-cc1", "-emit-obj", "-o", inWork("a.o"), source}
	_, err := understand([]job{host}, source)
	require.NoError(t, err)
	for _, jobs := range [][]job{
		nil,
		{{"clang", "-cc1", "-S", "-o", inWork("a.s"), source}, {"as", "-o", inWork("a.o"), inWork("a.s")}},
		{host, {"objcopy", inWork("a.o")}},
		{{"clang", "-cc1", "-triple", "nvptx64", "-fcuda-is-device", "-o", inWork("a.ptx"), source}, host},
		{{"clang", "-cc1", "-emit-obj", "-ftime-trace=x", "-o", inWork("a.o"), source}},
	} {
		_, err := understand(jobs, source)
		assert.ErrorAs(t, err, new(*cmdline.CannotSplitError), jobs)
	}
}

func TestDeviceCodePastTwoGiBIsRefusedBeforeTheLink(t *testing.T) {
	require.NoError(t, checkDeviceCodeSize("app", 1<<31-1))
	err := checkDeviceCodeSize("app", 3<<30)
	assert.ErrorContains(t, err, "app would hold 3.0 GiB")
	assert.ErrorContains(t, err, "compress = true")
}

func TestTheDriversWordsAreKeptAndItsErrorsRefuse(t *testing.T) {
	answer, err := readAnswer("clang version 19\nclang: warning: unused\n \"ld\"\nclang: note: why\n")
	require.NoError(t, err)
	assert.Equal(t, "clang: warning: unused\nclang: note: why\n", answer.words)
	_, err = readAnswer("clang: error: no\n \"ld\"\n")
	assert.NotNil(t, cmdline.AsCannotSplit(err))
}

func TestNamedArchsAreCanonicalAndMayBeTakenBack(t *testing.T) {
	for line, want := range map[string][]string{
		"--offload-arch=gfx942,gfx90a:xnack-:sramecc+ --amdgpu-target=gfx908 -Dgfx900": {"gfx908", "gfx90a:sramecc+:xnack-", "gfx942"},
		"--offload-arch=gfx942,gfx908 --no-offload-arch=gfx908":                        {"gfx942"},
		"--offload-arch=gfx942 --no-offload-arch=all --offload-arch=gfx908":            {"gfx908"},
	} {
		assert.Equal(t, want, namedArchs(cmdline.GCC.Parse(strings.Fields(line))), line)
	}
}

func TestAUnitsIDFollowsItsOptionsAndNotItsArchs(t *testing.T) {
	id := func(flags string) string {
		return Invocation{Args: strings.Fields("clang " + flags), Unit: "a.o"}.unitID()
	}
	assert.NotEqual(t, id("-DREAL=float"), id("-DREAL=double"))
	assert.NotEqual(t, id("-Ione"), id("-Iother"))
	assert.Equal(t, id("-O2 --offload-arch=gfx90a"), id("-O2 --offload-arch=gfx90a --offload-arch=gfx942 -Xarch_gfx942 -DMFMA -Wall"))
	assert.Equal(t, "mine", id("-cuid=mine"))
}

func TestADeviceLinkInheritsFlagsThatSteerCodeGeneration(t *testing.T) {
	link := planner.Link{Codegen: planner.Codegen{RDC: true}, DeviceFlags: []planner.DeviceFlags{
		{All: strings.Fields("-O0 -DA -fpass-plugin=p.so -mllvm -of-the-plugin -mllvm -amdgpu-a")},
		{All: strings.Fields("-O1 -ffast-math -Xarch_device -mllvm=-b -Xarch_host -mllvm=-c"), ByArch: map[string][]string{"gfx1100": {"-mcumode"}}},
	}}
	assert.Equal(t, strings.Fields("-mllvm -amdgpu-a -O1 -mllvm=-b"), spellForLink(false, inheritedFlags(link, "")))
	assert.Equal(t, strings.Fields("-Xoffload-linker -mllvm=-amdgpu-a -O1 -Xoffload-linker -mllvm=-b"), spellForLink(true, inheritedFlags(link, "")))
	assert.Equal(t, []string{"-mcumode"}, inheritedFlags(link, "gfx1100").Words())
	link.RDC = false
	assert.Empty(t, inheritedFlags(link, ""))
}
