package includes

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestDepfileEscapes(t *testing.T) {
	for text, want := range map[string][]string{
		"a.o: a.c \\\n  b.h\n":                  {"a.c", "b.h"},
		"a.o: a.c \\\r\n b.h\r\n\r\nb.h:\r\n":   {"a.c", "b.h"},
		`a.o: my\ file.h \#1.h $$x.h gfx90a:x+`: {"my file.h", "#1.h", "$x.h", "gfx90a:x+"},
		`dir:1/a.o b.o : back\slash.h two\\\ x`: {`back\slash.h`, `two\ x`},
		"a.o: a.c a.c\nb.h:\n":                  {"a.c"},
	} {
		got, err := ParseDepfile([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	_, err := ParseDepfile([]byte("torn"))
	assert.Error(t, err)
}

func TestDepfileSurvivesFormatting(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.StringMatching(`[a-c #$:\\é]{0,6}\.h`), 1, 5, rapid.ID)
	for seed := range 300 {
		deps := names.Example(seed)
		got, err := ParseDepfile(FormatDepfile("out", deps, false))
		require.NoError(t, err)
		require.Equal(t, deps, got)
	}
}

func TestScanSeesThroughCommentsAndContinuedLines(t *testing.T) {
	f := scan([]byte("\xef\xbb\xbf# /* why */ inc\\\nlude <a.h>\r\n" +
		"// #include <no.h> __TIME__\n" +
		"const char *s = \"/*\"; int n = 1'000; auto r = R\"x(\" /*)x\";\n" +
		"#if defined(__has_include) && __has_include ( \"b.h\" )\n" +
		"#error don't\n#include_next <c.h>\n#endif\n"))
	assert.Equal(t, []Header{{"a.h", false}, {"b.h", true}, {"c.h", false}}, f.named)
	assert.False(t, f.includesByMacro || f.testsByMacro)
	assert.Empty(t, f.usesClock+f.unrepeatable)
}

func TestScanNoticesWhatItCannotName(t *testing.T) {
	assert.True(t, scan([]byte("#include NAME\n")).includesByMacro)
	assert.True(t, scan([]byte("#define HAS __has_include\n")).testsByMacro)
	assert.Equal(t, "__DATE__", scan([]byte("puts(__DATE__);")).usesClock)
	assert.Equal(t, []string{"blob"}, scan([]byte(`asm("x:\n.incbin \"blob\""); list.include("no");`)).assembled)
	assert.True(t, scan([]byte(`asm(".incbin \"" FILE "\"");`)).assemblesByMacro)
	assert.True(t, scan([]byte(`asm(".inc" "bin \"blob\"");`)).assemblesByMacro)
}

func TestSearchDirsTakesJoinedAndSeparateValues(t *testing.T) {
	assert.Equal(t, []string{"a", "b", "c", "d"}, SearchDirs([]string{"-Ia", "-I", "b", "-include", "x", "-internal-isystem", "c", "-iquoted", "-Ia"}))
}

func TestForcedKnowsEverySpelling(t *testing.T) {
	args := "-include a -includeb --include=c --include d -imacrose --imacros f -include-pch x --include-directory=y -include"
	assert.Equal(t, []string{"a", "b", "c", "d", "e", "f"}, Forced(strings.Fields(args)))
}

func TestFactsSurviveTheMemo(t *testing.T) {
	all := scan([]byte("#include <a.h>\n#include \"\xff.h\"\n#include NAME\n#define HAS __has_include\n#define B <b.h> \"c.h\"\n" +
		`__DATE__ __TIMESTAMP__ asm(".incbin \"blob\""); asm(".incbin " FILE);`))
	for field, value := range reflect.ValueOf(*all).Fields() {
		require.False(t, value.IsZero(), "the sample lacks %s", field.Name)
	}
	for _, f := range []*facts{all, {}, {testsByMacro: true}} {
		assert.Equal(t, f, decodeFacts(f.encode()))
	}
}
