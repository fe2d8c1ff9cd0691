package pch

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

func TestTrimmedFileLoadsLessAndKeepsDeviceErrors(t *testing.T) {
	for _, major := range []int{19, 22} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			dir := t.TempDir()
			for name, content := range map[string]string{
				"a.h": "#define BOTH inline __attribute__((host, device))\n" +
					"BOTH int unused() { return 1; }\nBOTH int later(int);\nBOTH int through(int x) { return later(x); }\n",
				"quiet.hip":  "int x;\n",
				"throws.hip": "BOTH int later(int x) { throw x; }\n__attribute__((device)) int f() { return through(1); }\n",
			} {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
			}
			clang := func(args string) string {
				command := exec.Command(testenv.LLVMTool(t, major, "clang"),
					strings.Fields("-cc1 -triple amdgcn-amd-amdhsa -fcuda-is-device -fcxx-exceptions -x hip "+args)...)
				command.Dir = dir
				output, _ := command.CombinedOutput()
				return string(output)
			}
			const use = "-include-pch a.pch -w -emit-llvm-only -error-on-deserialized-decl unused "
			require.Empty(t, clang("-emit-pch -o a.pch a.h"))
			require.Contains(t, clang(use+"quiet.hip"), "'unused' was deserialized")

			require.NoError(t, Trim(filepath.Join(dir, "a.pch")))
			assert.Empty(t, clang(use+"quiet.hip"))
			assert.Contains(t, clang(use+"throws.hip"), "cannot use 'throw'")
		})
	}
}

func TestTrimLeavesAnUnknownFormatAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.pch")
	for _, content := range []string{"", "CPCH", "CPCH" + strings.Repeat("\x21", 99)} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o666))
		require.NoError(t, Trim(path))
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, content, string(after))
	}
}
