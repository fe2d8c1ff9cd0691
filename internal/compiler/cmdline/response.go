package cmdline

import (
	"bytes"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// maxResponseFiles ends a file that names itself.
const maxResponseFiles = 1000

// Expand is Parse with the arguments of response files, nested ones too, in their
// places. For nvcc it adds those of NVCCFlagVariables. All three compilers take a
// nested name as relative to the current folder.
func (t *Table) Expand(words []string, getenv func(string) string, read func(path string) ([]byte, error)) (Line, error) {
	split := splitResponse
	if t == NVCC {
		split = splitOptions
		var added [2][]string
		for i, name := range NVCCFlagVariables {
			var clear bool
			if added[i], clear = split(getenv(name)); !clear {
				return nil, CannotSplit(UnclearQuoting, name)
			}
		}
		words = slices.Concat(added[0], words, added[1])
	}
	// GCC and clang expand @FILE even where it stands as another flag's value.
	words = slices.Clone(words)
	for i, opened := 0, 0; i < len(words); {
		arg := t.lookUp(words[i:])
		if !arg.Is(ResponseFile) || arg.Is(Incomplete) {
			i++
			continue
		}
		var inside []string
		for _, path := range arg.items() {
			data, err := read(path)
			more, clear := split(string(data))
			if opened++; err != nil || opened > maxResponseFiles || bytes.IndexByte(data, 0) >= 0 || bytes.HasPrefix(data, []byte("\uFEFF")) {
				return nil, CannotSplit(BadResponseFile, path)
			} else if !clear {
				return nil, CannotSplit(UnclearQuoting, path)
			}
			inside = append(inside, more...)
		}
		words = slices.Replace(words, i, i+len(arg.Text), inside...)
	}
	return t.Parse(words), nil
}

// splitOptions takes only text on which nvcc's rules and a shell's agree.
func splitOptions(text string) (args []string, ok bool) {
	args, err := shlex.Split(text)
	return args, err == nil && !strings.ContainsAny(text, `\'#`)
}

// splitResponse is not a shell's splitting: a backslash escapes inside single
// quotes too, and "#" starts no comment. It is not ok where GCC and clang differ.
func splitResponse(text string) (args []string, ok bool) {
	var current strings.Builder
	var quote byte
	started := false
	text += "\n"
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\\' && i+1 < len(text):
			i++
			current.WriteByte(text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			if started && current.Len() == 0 {
				return nil, false // one keeps an empty argument, the other drops it
			}
			if started {
				args = append(args, current.String())
			}
			current.Reset()
			started = false
			continue
		default:
			current.WriteByte(c)
		}
		started = true
	}
	return args, !started
}
