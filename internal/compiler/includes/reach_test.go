package includes

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func TestEveryBranchIsFollowed(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"src/a.hip":        "#if BIG\n# include \"big.h\"\n#elif __has_include(<maybe.h>)\n#endif\n#include <lib/x.h>\n#include <absent.h>\n#embed \"../table.bin\"\n",
		"src/big.h":        "#include \"a.hip\"\nasm(\".incbin \\\"blob\\\"\");\n",
		"src/blob":         "",
		"src/unused.h":     "",
		"src/computed.hip": "#include CHOICE\n",
		"table.bin":        "",
		"inc/maybe.h":      "",
		"inc/deep/any.inc": "",
		"inc/notes.txt":    "",
		"inc/build/gen.h":  "",
		"opt/lib/x.h":      "#include \"y.h\"\n#include OTHER\n",
		"opt/lib/y.h":      "",
	} {
		require.NoError(t, files.WriteAtomic(filepath.Join(dir, name), []byte(text), 0o666))
	}
	reached := func(source string) (own, foreign []string) {
		s := Scanner{View: files.Open(""), Avoid: dir + "/inc/build", Dirs: []Dir{{Path: dir + "/inc"}, {Path: dir + "/opt", Foreign: true}}}
		require.NoError(t, s.Follow(Dir{Path: dir}, source))
		for _, file := range s.Files {
			if name := strings.TrimPrefix(file.Path, dir+"/"); file.Foreign {
				foreign = append(foreign, name)
			} else {
				own = append(own, name)
			}
		}
		return own, foreign
	}
	own, foreign := reached("src/a.hip")
	assert.ElementsMatch(t, []string{"src/a.hip", "src/big.h", "src/blob", "inc/maybe.h", "table.bin"}, own)
	assert.ElementsMatch(t, []string{"opt/lib/x.h", "opt/lib/y.h", "table.bin" /* also as opt/../table.bin */}, foreign)

	more, _ := reached("src/computed.hip")
	assert.ElementsMatch(t, append(own, "src/computed.hip", "src/unused.h", "inc/deep/any.inc"), more)
}
