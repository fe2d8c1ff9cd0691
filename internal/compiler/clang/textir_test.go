package clang

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSourceOffsetsGoAndAllElseStays(t *testing.T) {
	const before = `@text = constant [13 x i8] c", !srcloc !7\00"
  call void asm "s_nop 0", ""() #1, !srcloc !7, !dbg !70
  call void asm "", ""(), !srcloc !8
  %1 = load ptr, ptr %0, !dereferenceable !8
!7 = !{i64 1234}
!8 = !{i64 8}
!70 = !DILocation(line: 1)
`
	assert.Equal(t, `@text = constant [13 x i8] c", !srcloc !7\00"
  call void asm "s_nop 0", ""() #1, !dbg !70
  call void asm "", ""()
  %1 = load ptr, ptr %0, !dereferenceable !8
!7 = !{i64 1234}
!8 = !{i64 8}
!70 = !DILocation(line: 1)
`, string(withoutSourceOffsets([]byte(before))))
	assert.Equal(t, "  call void asm \"\", \"\"()\n", string(withoutSourceOffsets([]byte("  call void asm \"\", \"\"(), !srcloc !7\n!7 = !{i64 1, i64 2}\n"))))
}

func TestNamesAreSpelledAsClangDoes(t *testing.T) {
	assert.Equal(t, `a\\b \22\C3\A9`, escapeIR(`a\b "é`))
	assert.Equal(t, "_GLOBAL__sub_I_a_b__.hip", initialiserOf("src/a-bé.hip"))
	assert.Len(t, unitHash(unitIDStandIn), fullHashLength)
}

func TestAssemblyThatNamesAFileIsSeenInIR(t *testing.T) {
	assert.True(t, assemblyNamesFile([]byte("x\nmodule asm \".INCBIN \\22blob\\22\"\n")))
	assert.False(t, assemblyNamesFile([]byte("@text = constant [8 x i8] c\".incbin\\00\"\n")))
}
