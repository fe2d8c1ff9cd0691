package cmake

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestCMakeReadsEscapedTextBack(t *testing.T) {
	texts := []string{`a b`, `"q"`, `back\slash`, `${HOME}`, `$ENV{HOME}`, `@X@`, `# (é)`, `a;b`, `$<1:x>`, `it's`, `a,b>c`}
	dir := t.TempDir()
	script := "cmake_minimum_required(VERSION 3.25)\nproject(x NONE)\n"
	for i, text := range texts {
		script += fmt.Sprintf("file(WRITE \"${CMAKE_BINARY_DIR}/quoted%d\" %s)\n", i, quote(text))
		script += fmt.Sprintf("file(GENERATE OUTPUT literal%d CONTENT %s)\n", i, quote("$<1:"+literal(text)+">"))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "CMakeLists.txt"), []byte(script), 0o644))
	testenv.MustExec(t, exec.Command(testenv.Tool(t, "cmake"), "-S", dir, "-B", dir))
	for i, text := range texts {
		quoted, err := os.ReadFile(filepath.Join(dir, fmt.Sprint("quoted", i)))
		require.NoError(t, err)
		assert.Equal(t, text, string(quoted))
		generated, err := os.ReadFile(filepath.Join(dir, fmt.Sprint("literal", i)))
		require.NoError(t, err)
		assert.Equal(t, strings.ReplaceAll(text, ";", `\;`), string(generated), "one item of a list")
	}
}
