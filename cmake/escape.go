package cmake

import (
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// escape makes s safe between the quotes of an argument.
func escape(s string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "@", `\@`, "\n", `\n`, "\r", `\r`).Replace(s)
}

// quote is the argument whose value is s.
func quote(s string) string { return `"` + escape(s) + `"` }

// list is the value of a list with these items.
func list(items ...string) string {
	escaped := make([]string, len(items))
	for i, item := range items {
		escaped[i] = strings.ReplaceAll(item, ";", `\;`)
	}
	return strings.Join(escaped, ";")
}

// literal keeps s from being read as a list or as part of a generator expression.
func literal(s string) string {
	return strings.NewReplacer("$<", "$<1:$><", ">", "$<ANGLE-R>", ";", `\$<SEMICOLON>`).Replace(s)
}

var plainWord = lazyregexp.New(`^[^\s"'\\]+$`)

// shellWords joins arguments for the SHELL: prefix of compile and link options,
// which keeps CMake from merging repeated ones such as -Xclang.
func shellWords(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if !plainWord.MatchString(arg) {
			arg = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
		}
		words[i] = literal(arg)
	}
	return strings.Join(words, " ")
}
