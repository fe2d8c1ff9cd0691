package nvcc

import (
	"debug/elf"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestDeviceCodeOfAnUnknownFormIsLeftToNVCC(t *testing.T) {
	object := writeELF(elf.EM_X86_64, []section{{moduleIDSection, []byte("_id")}, {codeSection, []byte("a container that is yet to come")}})
	in := new(Splitter).parseDeviceInput(t.Context(), "k.o", runner.Artifact{}, object)
	require.NotNil(t, in)
	require.Error(t, in.unread)
	assert.Equal(t, cmdline.UnknownFormat, cmdline.AsCannotSplit(in.unread).Reason)
	assert.ErrorContains(t, in.unread, "k.o")
}
