package launch

import (
	"bytes"
	"os"
	"slices"
	"strings"
)

// maxResponseFiles ends a file that names itself.
const maxResponseFiles = 1000

// expandResponseFiles replaces each @FILE by the arguments in it. GCC and clang
// both take a nested name as relative to the current folder.
func expandResponseFiles(args []string) ([]string, error) {
	args = slices.Clone(args)
	for i, opened := 1, 0; i < len(args); {
		path, isFile := strings.CutPrefix(args[i], "@")
		if !isFile {
			i++
			continue
		}
		// Reading a pipe, as in @/dev/fd/63, would leave nothing for the compiler.
		info, err := os.Stat(path)
		if opened++; err != nil || !info.Mode().IsRegular() || opened > maxResponseFiles {
			return nil, &refusal{reasonResponseFile, path}
		}
		data, err := os.ReadFile(path)
		inside, clear := splitResponse(string(data))
		if err != nil || !clear || bytes.IndexByte(data, 0) >= 0 || bytes.HasPrefix(data, []byte("\uFEFF")) {
			return nil, &refusal{reasonResponseFile, path}
		}
		args = slices.Replace(args, i, i+1, inside...)
	}
	return args, nil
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
