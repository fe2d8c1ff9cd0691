// Package cmakelang escapes text for CMake's language, and holds the modules
// that both toolchain files and installed packages carry.
package cmakelang

import (
	"embed"
	"io/fs"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

//go:embed modules
var modules embed.FS

// Modules returns the shared modules by file name.
func Modules() (map[string][]byte, error) { return ReadTree(modules, "modules") }

// ReadTree returns the files below dir, by their paths from it.
func ReadTree(tree fs.FS, dir string) (map[string][]byte, error) {
	contents := map[string][]byte{}
	err := fs.WalkDir(tree, dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			contents[strings.TrimPrefix(name, dir+"/")], err = fs.ReadFile(tree, name)
		}
		return err
	})
	return contents, err
}

// Escape makes s safe between the quotes of an argument.
func Escape(s string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "@", `\@`, "\n", `\n`, "\r", `\r`).Replace(s)
}

// Quote is the argument whose value is s.
func Quote(s string) string { return `"` + Escape(s) + `"` }

// List is the value of a list with these items.
func List(items ...string) string {
	escaped := make([]string, len(items))
	for i, item := range items {
		escaped[i] = strings.ReplaceAll(item, ";", `\;`)
	}
	return strings.Join(escaped, ";")
}

// Literal keeps s from being read as a list or as part of a generator expression.
func Literal(s string) string {
	return strings.NewReplacer("$<", "$<1:$><", ">", "$<ANGLE-R>", ";", `\$<SEMICOLON>`).Replace(s)
}

var plainWord = lazyregexp.New(`^[^\s"'\\]+$`)

// Words joins arguments for the SHELL: prefix of compile and link options,
// which keeps CMake from merging repeated ones such as -Xclang.
func Words(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if !plainWord.MatchString(arg) {
			arg = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
		}
		words[i] = Literal(arg)
	}
	return strings.Join(words, " ")
}
