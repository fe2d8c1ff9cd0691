package ui

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Describe names an action, as in "front-end src/a.hip (gfx90a)".
func Describe(l runner.Label) string {
	text := string(l.Kind) + " " + printable(l.Subject)
	switch {
	case l.Arch != "":
		text += " (" + l.Arch + ")"
	case l.Vendor != "" && isPass(l.Kind):
		text += " (" + l.Vendor + " " + hostPass + ")"
	case l.Vendor != "":
		text += " (" + l.Vendor + ")"
	}
	if step := Step(l); step != "" {
		text += ", " + step
	}
	return text
}

// Step is what tells an action from others of its kind, subject and arch, if that means anything to a person.
func Step(l runner.Label) string {
	isDigest := l.Kind == runner.Query || l.Kind == runner.Precompile
	if step := strings.TrimRight(l.Step, "-0123456789"); isDigest || step == "" || step == string(l.Kind) || step == hostPass {
		return ""
	}
	return printable(l.Step)
}

// isPass reports whether actions of a kind read a source for one arch, or else for the host.
func isPass(kind runner.Kind) bool {
	return kind == runner.Precompile || kind == runner.Preprocess || kind == runner.FrontEnd || kind == runner.Compile
}

// Quote writes a command so that a POSIX shell reads the same arguments back.
func Quote(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("@%+=:,./_-", r)
}

// printable keeps a file's name from moving the cursor.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
