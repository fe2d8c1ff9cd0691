package clang

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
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
