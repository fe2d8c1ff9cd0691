package nvcc

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestEmbeddedTextGivesTheFatBinaryAndItsFrame(t *testing.T) {
	for _, major := range []int{12, 13} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "a.ptx"), []byte(".version 8.0\n.target sm_80\n.address_size 64\n"), 0o666))
		pack := func(args ...string) (text, binary []byte) {
			command := exec.Command(testenv.CUDATool(t, major, "fatbinary"), append(args, "-64", "--create=out", "--embedded-fatbin=out.c")...)
			command.Dir = dir
			testenv.MustExec(t, command)
			text, _ = os.ReadFile(filepath.Join(dir, "out.c"))
			binary, _ = os.ReadFile(filepath.Join(dir, "out"))
			return text, binary
		}
		empty, _ := pack()
		relocatable, _ := pack("--device-c")
		text, binary := pack("--image3=kind=ptx,sm=80,file=a.ptx")

		code := parseEmbedded(text)
		assert.Equal(t, binary, code.data)
		assert.Equal(t, ".nv_fatbin", code.section)
		assert.Equal(t, codeSection, parseEmbedded(relocatable).section)
		assert.Equal(t, parseEmbedded(empty).frame, code.frame)
		assert.NotEqual(t, parseEmbedded(relocatable).frame, code.frame)
		unknown := strings.Replace(string(text), ".quad", ".octa", 1)
		assert.NotEqual(t, code.frame, parseEmbedded([]byte(unknown)).frame, "data in another form must not be dropped")
	}
}
