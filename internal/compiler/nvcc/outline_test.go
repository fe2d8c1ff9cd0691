package nvcc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestOutlineTellsWhichEditsMayReachDeviceCode(t *testing.T) {
	const kernel = "__attribute__((global)) void k(int *x) { *x = 1; }\n"
	for name, c := range map[string]struct {
		before, after                string
		sameTokens, sameDeclarations bool
	}{
		"layout":                       {"# 1 \"a\"\nint  a ;", "# 9 \"a\"\n\nint\n# 12 \"a\"\na;", true, true},
		"another file":                 {"# 1 \"a\"\nint a;", "# 1 \"b\"\nint a;", false, true},
		"a system header":              {"# 1 \"a\" 1\nint a;", "# 1 \"a\" 1 3\nint a;", false, true},
		"a blank between operators":    {"int a = b + +c;", "int a = b ++c;", false, false},
		"a blank in a string":          {`auto s = "a b";`, `auto s = "a  b";`, false, false},
		"a blank in a raw string":      {"auto s = R\"x(\" a\n)x\";", "auto s = R\"x(\"  a\n)x\";", false, false},
		"a marker in a raw string":     {"auto s = R\"(\n# 1\n)\";", "auto s = R\"(\n# 2\n)\";", false, false},
		"a blank after a separator":    {`auto n = 1'0, s = "' a";`, `auto n = 1'0, s = "'  a";`, false, false},
		"a host body":                  {"int f() { return 1; }", `int f() { if (g("}")) { h('{'); } return 2; }`, false, true},
		"a host body in a namespace":   {"namespace n { void f() const { a(); } }", "namespace n { void f() const { b(); } }", false, true},
		"a new host function":          {"", "static int f() { return 1; }", false, true},
		"the type of a named function": {"int f() {} int n = sizeof f();", "char f() {} int n = sizeof f();", false, false},
		"a device body":                {"__attribute__((device)) int f() { return 1; }", "__attribute__((device)) int f() { return 2; }", false, false},
		"a constexpr body":             {"constexpr int f() { return 1; }", "constexpr int f() { return 2; }", false, false},
		"a constexpr constructor":      {"constexpr S::S() : a{1}, b(2) { c = 1; }", "constexpr S::S() : a{1}, b(2) { c = 2; }", false, false},
		"a deduced type":               {"auto f() { return 1; }", "auto f() { return 1.0; }", false, false},
		"a device lambda":              {"void f() { g([] __attribute__((device)) { a(); }); }", "void f() { g([] __attribute__((device)) { b(); }); }", false, false},
		"a global lambda":              {"F f = []() { a(); };", "F f = []() { b(); };", false, false},
		"a pragma in a body":           {"void f() {\n#pragma pack(1)\n}", "void f() {\n#pragma pack(2)\n}", false, false},
		"an aligned class":             {"struct alignas(8) { int a; } s;", "struct alignas(8) { long a; } s;", false, false},
	} {
		before, after := outlineAlone([]byte(c.before+"\n"+kernel)), outlineAlone([]byte(c.after+"\n"+kernel))
		assert.Equal(t, c.sameTokens, before.Tokens == after.Tokens, "tokens after %s", name)
		assert.Equal(t, c.sameDeclarations, before.Declarations == after.Declarations, "declarations after %s", name)
		edited := outlineAlone([]byte(c.after + "\n" + strings.Replace(kernel, "1", "2", 1)))
		assert.NotEqual(t, after.Declarations, edited.Declarations, "the kernel after %s is kept", name)
	}
}

func TestTextThatAsksForItsLineHasNoTokenDigest(t *testing.T) {
	assert.Empty(t, outlineAlone([]byte("int n = __builtin_LINE();")).Tokens)
}

func TestOutlineTakesAnyText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"{", "}", "(", ")", ";", "R\"", "\"", "'", "\\", "# 1 ", "\n", "namespace ", "f", "1e+", "#"})
	rapid.Check(t, func(t *rapid.T) {
		assert.NotEmpty(t, outlineAlone([]byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), ""))).Declarations)
	})
}

func TestLoweredDigestIgnoresPositionsAlone(t *testing.T) {
	digest := func(text string) string { return loweredDigest([]byte(text)) }
	first := digest("# 6 \"a\"\nint __cuda_local_var_10_2_a, __T3, __T4; f(__T3, \"__T3\");\n")
	assert.Equal(t, first, digest("# 9 \"a\"\nint __cuda_local_var_13_2_a, __T7, __T8; f(__T7, \"__T3\");\n"))
	assert.NotEqual(t, first, digest("int __cuda_local_var_10_2_a, __T3, __T4; f(__T4, \"__T3\");\n"))
	assert.NotEqual(t, first, digest("int __cuda_local_var_10_2_a, __T7, __T8; f(__T7, \"__T7\");\n"))
}

func outlineAlone(text []byte) outline { return outlineOf(text, runner.Checkout{}) }
