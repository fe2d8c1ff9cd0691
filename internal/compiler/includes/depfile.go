// Package includes works out what a C or C++ compile depended on: the files
// that it read, and the places where a new file would change its result.
package includes

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ParseDepfile returns the prerequisites in a makefile that a compiler wrote, each once.
func ParseDepfile(data []byte) ([]string, error) {
	text := strings.NewReplacer("\\\r\n", " ", "\\\n", " ", "\r\n", "\n").Replace(string(data))
	var paths []string
	seen, rules := map[string]bool{}, 0
	for line := range strings.SplitSeq(text, "\n") {
		inTargets := true
		for _, word := range splitWords(line) {
			// Compilers do not escape colons, so only one that ends a word ends the targets.
			if inTargets {
				if inTargets = !strings.HasSuffix(word, ":"); !inTargets {
					rules++
				}
			} else if !seen[word] {
				seen[word] = true
				paths = append(paths, word)
			}
		}
	}
	if rules == 0 {
		return nil, errors.New("the dependency file has no rule")
	}
	return paths, nil
}

// ReadDepfile parses a file in an action's private folder. Files in that folder
// are left out: they are inputs, and in the key already.
func ReadDepfile(work, name string) ([]string, error) {
	data, err := os.ReadFile(filepath.Join(work, name))
	if err != nil {
		return nil, err
	}
	paths, err := ParseDepfile(data)
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(path, work+"/") }), err
}

func splitWords(line string) (words []string) {
	var word []byte
	flush := func() {
		if len(word) > 0 {
			words, word = append(words, string(word)), word[:0]
		}
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == ' ' || c == '\t':
			flush()
		case c == '$' && strings.HasPrefix(line[i:], "$$"):
			word = append(word, '$')
			i++
		case c == '\\':
			// Backslashes are doubled only before a blank, where an odd one escapes it.
			rest := strings.TrimLeft(line[i:], `\`)
			count := len(line) - i - len(rest)
			i += count - 1
			switch {
			case rest != "" && (rest[0] == ' ' || rest[0] == '\t'):
				word = append(word, strings.Repeat(`\`, count/2)...)
				if count%2 == 1 {
					word = append(word, rest[0])
					i++
				}
			case rest != "" && rest[0] == '#':
				word = append(word, strings.Repeat(`\`, count-1)...)
			default:
				word = append(word, strings.Repeat(`\`, count)...)
			}
		default:
			word = append(word, c)
		}
	}
	flush()
	return words
}

// EscapeForMake quotes a path as compilers do in a dependency file.
func EscapeForMake(path string) string {
	var out strings.Builder
	for i := range len(path) {
		switch path[i] {
		case ' ', '\t':
			out.WriteString(strings.Repeat(`\`, 1+i-len(strings.TrimRight(path[:i], `\`))))
		case '#':
			out.WriteByte('\\')
		case '$':
			out.WriteByte('$')
		}
		out.WriteByte(path[i])
	}
	return out.String()
}

// FormatDepfile writes a rule for target, which is taken as already escaped.
// With phony, each prerequisite but the first gets an empty rule, as with -MP.
func FormatDepfile(target string, deps []string, phony bool) []byte {
	var out strings.Builder
	out.WriteString(target + ":")
	for _, dep := range deps {
		out.WriteString(" \\\n  " + EscapeForMake(dep))
	}
	out.WriteString("\n")
	for i, dep := range deps {
		if phony && i > 0 {
			out.WriteString(EscapeForMake(dep) + ":\n")
		}
	}
	return []byte(out.String())
}
