package nvcc

import (
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// nvcc takes one layer of backslashes off an option's value, splits it at commas,
// and pastes it into a line for the shell. So values are quoted twice on the way
// in, and its lines are read by the shell's rules on the way out.

var shellVariable = lazyregexp.New(`^\$(\w+)`)

// shellWords splits a line as sh would. plain is false if sh would do more than
// split, unquote and expand the given variables.
func shellWords(line string, variables map[string]string) (args []string, plain bool) {
	var current strings.Builder
	var quote byte
	started := false
	for i := 0; i < len(line); i++ {
		c := line[i]
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
			current.WriteByte(c)
		case c == '\\' && i+1 < len(line) && (quote == 0 || strings.IndexByte("\"\\$`", line[i+1]) >= 0):
			i++
			current.WriteByte(line[i])
		case c == '$':
			match := shellVariable.FindStringSubmatch(line[i:])
			if match == nil || quote == 0 || variables[match[1]] == "" {
				return nil, false
			}
			current.WriteString(variables[match[1]])
			i += len(match[0]) - 1
		case c == '`', quote == 0 && (strings.IndexByte("<>|&;()*?[", c) >= 0 || !started && (c == '#' || c == '~')):
			return nil, false
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t'):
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
	if started {
		args = append(args, current.String())
	}
	return args, quote == 0
}

var plainWord = lazyregexp.New(`^[\w+=:./,-]+$`)

func escapeForNVCC(value string) string {
	return strings.NewReplacer(`\`, `\\`, `,`, `\,`, `"`, `\"`).Replace(value)
}

// forward wraps one argument for a tool that nvcc runs: forward("-Xcompiler", "-Wall").
func forward(option, arg string) string {
	if !plainWord.MatchString(arg) {
		arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return option + "=" + escapeForNVCC(arg)
}

// define is the flag that gives a macro exactly this text. nvcc puts it in double quotes.
func define(macro string) string {
	return "-D" + escapeForNVCC(strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`").Replace(macro))
}

// searchFolder is the flag -I or -isystem. nvcc's own cannot carry every character.
func searchFolder(flag, dir string) []string {
	switch {
	case strings.ContainsAny(dir, ",$`\\\""):
		return []string{forward("-Xcompiler", flag+dir)}
	case flag == "-I":
		return []string{flag + dir}
	}
	return []string{flag, dir}
}
