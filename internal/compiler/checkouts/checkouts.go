// Package checkouts knows how the folder of a source can reach what a compiler
// makes of it, and so when another checkout of the project may take the result.
package checkouts

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// Compile gathers the commands that read one source.
type Compile struct {
	checkout runner.Checkout
	sharing  runner.Sharing
	refused  bool
	// showsDebugInfo is set if a command's debug information would name a folder.
	showsDebugInfo bool
}

// New starts with what the result depends on besides the commands. list is as in runner.Sharing.
func New(r *runner.Runner, label runner.Label, list string, key ...string) *Compile {
	return &Compile{checkout: r.Checkout(), sharing: runner.Sharing{Label: label, List: list, Key: key}}
}

// Refuse keeps the result for this checkout.
func (c *Compile) Refuse() { c.refused = true }

// Sharing is nil if no other checkout may take the result.
func (c *Compile) Sharing() *runner.Sharing {
	if c.refused || c.checkout.Folders == nil {
		return nil
	}
	c.sharing.Fits = func(object []byte) bool {
		has := func(section string) bool { return bytes.Contains(object, []byte(section)) }
		// These sections may be compressed, and a wrapper or a specs file may have asked for them.
		return !c.refused && !has(".gnu.lto_") && !has(".gnu.offload_lto_") && (!c.showsDebugInfo || !has("debug_info") && !has("debug_line"))
	}
	return &c.sharing
}

// Add puts a command of a compiler or of cc1 into the key. Only the paths of its source and of its
// headers' folders get marks: a folder elsewhere, as in a macro, ties the result to this checkout.
func (c *Compile) Add(table *cmdline.Table, command []string) {
	line := table.Parse(command[1:])
	var hidden []string
	for i, arg := range line {
		flag, value, _ := strings.Cut(arg.Text[0], "=")
		switch {
		case arg.Is(cmdline.Input | cmdline.HeaderDir | cmdline.ForcedHeader):
			line[i] = arg.WithValue(c.checkout.Mark(arg.Value))
		case slices.Contains([]string{"-ffile-prefix-map", "-fdebug-prefix-map", "-fmacro-prefix-map", "-fcoverage-prefix-map"}, flag):
			from, to, _ := strings.Cut(value, "=")
			if flag == "-ffile-prefix-map" || flag == "-fdebug-prefix-map" {
				hidden = append(hidden, from)
			}
			// A map of a folder above would leave the rest of this one's path, where nothing would know it.
			c.refused = c.refused || slices.ContainsFunc(c.checkout.Folders, func(folder string) bool { return from != folder && strings.HasPrefix(folder, from) })
			line[i].Text = []string{flag, c.checkout.Mark(from), to}
		}
	}
	c.sharing.Key = slices.Concat(c.sharing.Key, command[:1], line.Words(), []string{"\n"})
	if slices.ContainsFunc(c.checkout.Folders, func(folder string) bool { return !slices.Contains(hidden, folder) }) {
		c.showsDebugInfo = true
		c.refused = c.refused || line.DebugInfo() || startsAny(command, "-debug-info-kind=")
	}
}

// AddDriver is Add for GCC's or clang's driver, which has no list of the flags that are known to be harmless.
func (c *Compile) AddDriver(command []string) {
	c.Add(cmdline.GCC, command)
	c.refused = c.refused || startsAny(command, "-flto", "-ffat-lto", "-fembed-", "-fsanitize", "-fplugin", "-fpass-plugin", "-frecord-", "-grecord-command",
		"-funique-", "-finstrument-functions-exclude-file", "-fxray", "-fmemory-profile", "-fcs-profile", "-fpseudo-probe", "-specs", "--specs", "-Xclang")
}

func startsAny(words []string, prefixes ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
	})
}

// askForPath are the ways besides __FILE__ in which code learns of a file's path. To clang, that is part of a lambda's type.
var askForPath = []string{"__builtin_FILE", "__builtin_source_location", "__PRETTY_FUNCTION__", "__FUNCSIG__", "__builtin_FUNCSIG", "__builtin_dump_struct", "annotate"}

// Test adds a pass over the source: a command without an output, or a flag that says what to make.
// If its tokens neither spell a folder nor ask for a path, they are the same in every checkout, and so is their code.
func (c *Compile) Test(arch string, command, env []string) {
	const name = "tokens"
	c.sharing.Tests = append(c.sharing.Tests, &runner.Action{
		Label:    c.sharing.With(runner.Query, arch, "use of its path"),
		Commands: [][]string{slices.Concat(command, []string{"-E", "-P", "-w", "-o", runner.Work + "/" + name})}, InProject: true, Env: env,
		Salt: c.checkout.Folders,
		Func: func(_ context.Context, work string) error {
			tokens, err := os.ReadFile(filepath.Join(work, name))
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(work, runner.ObjectionName), []byte(c.objection(tokens)), 0o666)
		},
	})
}

func (c *Compile) objection(tokens []byte) string {
	if c.checkout.ShowsIn(tokens) {
		return "__FILE__"
	}
	for _, word := range askForPath {
		if bytes.Contains(tokens, []byte(word)) {
			return word
		}
	}
	if namesAConversion(tokens) {
		return "__func__"
	}
	return ""
}

var conversionHead = lazyregexp.New(`operator\s+[\w:][^;{}]*\{`)

// namesAConversion finds a conversion function that asks for its own name, which may be a lambda's type.
func namesAConversion(tokens []byte) bool {
	for _, after := range conversionHead.Split(string(tokens), -1)[1:] {
		depth := 1
		end := strings.IndexFunc(after, func(c rune) bool {
			depth += map[rune]int{'{': 1, '}': -1}[c]
			return depth == 0
		})
		if end >= 0 {
			after = after[:end]
		}
		if strings.Contains(after, "__func__") || strings.Contains(after, "__FUNCTION__") || strings.Contains(after, "__builtin_FUNCTION") {
			return true
		}
	}
	return false
}
