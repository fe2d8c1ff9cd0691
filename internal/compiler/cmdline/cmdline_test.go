package cmdline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func gcc(line string) Line { return GCC.Parse(strings.Fields(line)) }

func TestEachSpellingHasOneRow(t *testing.T) {
	for _, table := range []*Table{GCC, CC1, Linker, NVCC} {
		seen := map[string]bool{}
		for _, r := range table.rows {
			for spelling := range strings.FieldsSeq(strings.ReplaceAll(r.flags, "|", " ")) {
				assert.False(t, seen[spelling], spelling)
				seen[spelling] = true
			}
		}
	}
}

func TestEverySpellingOfAValueIsRead(t *testing.T) {
	const text = "-Ia -I b --include-directory=c --include-directory d -isystem-after e -I=f -include-pch g -D -Ih -Wp,-I,i -Xclang -I -Xclang j -I"
	line := gcc(text)
	assert.Equal(t, strings.Fields("a b c d e =f i j"), line.Unwrap(ToCompiler).Values(HeaderDir))
	assert.Empty(t, line.With(ForcedHeader|Input))
	assert.True(t, line[len(line)-1].Is(Incomplete))
	assert.Equal(t, strings.Fields(text), line.Words())
	assert.Equal(t, strings.Fields("a b c"), gcc("-La -Wl,-z,now,-L,b -Xlinker -L -Xlinker c").Unwrap(ToLinker).Values(LibraryDir))
}

func TestFlagsWithFilesOfTheirOwnAreUncacheable(t *testing.T) {
	for _, flag := range []string{"--coverage", "-gsplit-dwarf", "-fprofile-use=p", "-Wl,-Map=m", "-Wa,-adh=l", "-fopt-info-vec=f", "-Xarch_host --coverage"} {
		assert.EqualError(t, gcc("-O2 "+flag).Refuse(Uncacheable), "unmodelled option: "+flag)
	}
	assert.NoError(t, gcc("-g -Wl,-z,now -fopt-info-vec -Wall -D --coverage").Refuse(Uncacheable))
}

func TestTheLastDebugFlagCounts(t *testing.T) {
	for line, want := range map[string]bool{"-O2": false, "-g -gno-column-info": true, "-g -g0": false, "-g0 -Xarch_host -g3": true} {
		assert.Equal(t, want, gcc(line).DebugInfo(), line)
	}
}

func TestArgumentsAreRespelled(t *testing.T) {
	var joined []string
	for _, arg := range gcc("-D A -mllvm -b --include c -O2") {
		joined = append(joined, arg.Joined())
	}
	assert.Equal(t, strings.Fields("-DA -mllvm=-b --include=c -O2"), joined)
	line := gcc("-Ia -I a")
	assert.Equal(t, strings.Fields("-Ib -I b"), Line{line[0].WithValue("b"), line[1].WithValue("b")}.Words())
	assert.Equal(t, strings.Fields("-Ia -I a"), line.Words())
}
