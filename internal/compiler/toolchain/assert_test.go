package toolchain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func TestAssertIsMendedWhereverTheHeaderHasItBroken(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	const before, after = "#ifdef __HIP_DEVICE_COMPILE__\n", "#endif\n#define other(x) (!x)\n"
	const broken = "#undef assert\n#define assert(X) \\\n  { \\\n    if (!X) { \\\n      abort_(); \\\n    } \\\n  }\n"
	sound := strings.Replace(broken, "!X", "!(X)", 1)
	for macro, want := range map[string]string{
		broken: "", strings.ReplaceAll(broken, "\n", "\r\n"): "", "# undef assert\n# define assert(c) if ( ! c ) abort_()\n": "", sound: sound,
	} {
		root := t.TempDir()
		for name, text := range map[string]string{
			"hip/hip_version.h": "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 0\n#define HIP_VERSION_PATCH 0\n",
			"hip/hip_runtime.h": "", nvidiaRuntimeHeader: before + macro + after,
		} {
			require.NoError(t, files.WriteAtomic(filepath.Join(root, "include", name), []byte(text), 0o666))
		}
		n := &NVIDIA{Major: 12}
		require.NoError(t, addHIP(files.Open(""), n, root))
		header, err := os.ReadFile(filepath.Join(n.HIPInclude, nvidiaRuntimeHeader))
		require.NoError(t, err)
		assert.Equal(t, before+want+after, string(header))
	}
}
