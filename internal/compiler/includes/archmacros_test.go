package includes

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func TestOnlyUnguardedTestsOfArchMacrosAreReported(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.hip":           "// __GFX9__ is tested in wave.h\n#include <wave.h>\n#include \"aware.h\"\n",
		"include/wave.h":  "#pragma once\n#  if defined(__GFX9__)\n#endif\n",
		"aware.h":         "#ifdef __SPIRV__\n#elif __gfx90a__\n#endif\n",
		"include/other.h": "#ifdef __gfx942__\n#endif\n",
	} {
		require.NoError(t, files.WriteAtomic(filepath.Join(dir, name), []byte(text), 0o666))
	}
	warnings := SPIRVWarnings(files.Open(""), []string{filepath.Join(dir, "a.hip")}, []string{filepath.Join(dir, "include")})
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "include/wave.h:2: __GFX9__ ")
}
