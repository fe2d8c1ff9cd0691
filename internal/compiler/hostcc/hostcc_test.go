package hostcc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
)

func TestFlagsThatSteerTheCompilerAreProbed(t *testing.T) {
	args := strings.Fields("-O2 -march=native --sysroot /s -Iinclude -B/b -fuse-ld=gold -mavx2 a.c")
	assert.Equal(t, strings.Fields("-march=native --sysroot /s -B/b -fuse-ld=gold"), steeringFlags(cmdline.GCC.Parse(args)))
}

func TestFoldersThatDoNotExistYetAreSearched(t *testing.T) {
	verbose := "ignoring nonexistent directory \"/new\"\n#include <...> search starts here:\n /usr/include\nEnd of search list.\n other\n"
	assert.Equal(t, []string{"/new", "/usr/include"}, searchDirs(verbose))
}
