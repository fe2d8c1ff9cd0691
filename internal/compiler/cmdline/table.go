package cmdline

import (
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// form is how a flag takes its value.
type form int

const (
	alone       form = iota // it has none
	prefix                  // the rest of the word, which may be empty: -Wl,-z,now
	report                  // prefix, but the row counts only where "=" names a file: -fopt-info-vec=FILE
	valued                  // the next word, or after "=": --sysroot DIR, --sysroot=DIR
	list                    // valued, and split at commas by the program
	joinable                // valued, or the rest of the word: -I DIR, -IDIR
	numbered                // valued, or digits that follow: -t 4, -t4
	prefixedKey             // the next word, whatever the rest of this one is: -Xarch_host FLAG
)

// row describes flags that are alike. They are parted by spaces, and the spellings of one flag by "|".
type row struct {
	traits Trait
	form   form
	flags  string
}

// Table holds the flags of one program. Of the spellings that fit a word, the longest counts.
type Table struct {
	rows []row
	// equalsAlways is set where -I=DIR means -IDIR. To GCC, that folder is below the sysroot.
	equalsAlways bool
	// index is built on first use, since most runs need one table or none.
	once    sync.Once
	index   map[string]Arg
	longest int
}

func (t *Table) build() {
	t.index = map[string]Arg{}
	for _, r := range t.rows {
		for flag := range strings.FieldsSeq(r.flags) {
			name, _, _ := strings.Cut(flag, "|")
			for spelling := range strings.SplitSeq(flag, "|") {
				t.index[spelling], t.longest = Arg{Name: name, traits: r.traits, form: r.form}, max(t.longest, len(spelling))
			}
		}
	}
}

// Parse reads a command line without its program. It opens no response file: see Expand.
func (t *Table) Parse(words []string) Line {
	line := make(Line, 0, len(words))
	for len(words) > 0 {
		a := t.First(words)
		line, words = append(line, a), words[len(a.Text):]
	}
	return line
}

// First reads the argument at the start of words.
func (t *Table) First(words []string) Arg {
	a := t.lookUp(words)
	for _, to := range []Trait{ToCompiler, ToLinker} {
		if a.Is(to) {
			for _, inner := range (Line{a}).Unwrap(to) {
				a.traits |= inner.traits & (Uncacheable | NamesOutput | Unsplittable)
			}
		}
	}
	return a
}

func (t *Table) lookUp(words []string) Arg {
	t.once.Do(t.build)
	word := words[0]
	isMarked := strings.HasPrefix(word, runner.Work) || strings.HasPrefix(word, runner.Root) || strings.HasPrefix(word, runner.Build)
	for n := min(len(word), t.longest); n > 0 && !isMarked && (word[0] == '-' || word[0] == '@'); n-- {
		a, known := t.index[word[:n]]
		if !known {
			continue
		}
		a.Text, a.Value = words[:1:1], word[n:]
		switch {
		case a.form == prefix, a.form == alone && a.Value == "", a.form == report && strings.Contains(a.Value, "="):
		case a.form == alone, a.form == report:
			continue
		case a.Value == "", a.form == prefixedKey:
			if len(words) == 1 {
				a.traits |= Incomplete
			} else {
				a.Text, a.Value = words[:2:2], words[1]
			}
		case a.Value[0] == '=' && (a.form != joinable || t.equalsAlways || word[1] == '-'):
			a.Value = a.Value[1:]
		case a.form == joinable && word[1] != '-', a.form == numbered && strings.Trim(a.Value, "0123456789") == "":
		default:
			continue
		}
		return a
	}
	if word == "-" || !strings.HasPrefix(word, "-") {
		return Arg{Value: word, Text: words[:1:1], traits: Input}
	}
	return Arg{Text: words[:1:1]}
}
