package runner

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

// checkoutMarks stand for a Checkout's folders, in what checkouts share.
var checkoutMarks = []string{"@SOURCE\x00@", "@TREE\x00@"}

// Checkout is one copy of a project whose commands spell out its folders. The zero value shares nothing.
type Checkout struct {
	// Name is the same in every copy, and tells the project and its tree from others whose objects may meet its own.
	Name string
	// Folders are the sources', and the build tree's unless one holds the other.
	Folders []string
	// spellings also has the paths that links lead to, since a compiler may report those.
	spellings []string
}

// NewCheckout takes absolute folders. It returns the zero value for those that a compiler would escape in a string.
func NewCheckout(name, source, tree string) Checkout {
	c := Checkout{Name: name, Folders: []string{source, tree}}
	if isInside(tree, source) {
		c.Folders = c.Folders[:1]
	} else if isInside(source, tree) {
		c.Folders = c.Folders[1:]
	}
	for _, folder := range c.Folders {
		real, err := filepath.EvalSymlinks(folder)
		if err != nil || real == "/" || strings.ContainsFunc(folder+real, func(c rune) bool { return c < ' ' || c == '"' || c == '\\' }) {
			return Checkout{}
		}
		c.spellings = distinct(c.spellings, []string{folder, real})
	}
	return c
}

// Mark puts a mark in place of the folder that a path starts with.
func (c Checkout) Mark(path string) string {
	for i, folder := range c.Folders {
		if isInside(path, folder) {
			return checkoutMarks[i] + path[len(folder):]
		}
	}
	return path
}

// Relative names a file of the checkout as every checkout would. Other paths stay as they are.
func (c Checkout) Relative(path string) string {
	for i, folder := range c.Folders {
		if isInside(path, folder) {
			return c.Name + []string{"", "/tree"}[i] + path[len(folder):]
		}
	}
	return path
}

// Anywhere takes the folders out of words, wherever they stand. It serves names that need only be unique.
func (c Checkout) Anywhere(words ...string) []string {
	var pairs []string
	for _, folder := range slices.Backward(slices.Sorted(slices.Values(c.Folders))) { // x-build before x
		pairs = append(pairs, folder, c.Relative(folder))
	}
	return replaceAll(strings.NewReplacer(pairs...), words)
}

// ShowsIn reports whether text spells one of the folders.
func (c Checkout) ShowsIn(text []byte) bool {
	return slices.ContainsFunc(c.spellings, func(folder string) bool { return bytes.Contains(text, []byte(folder)) })
}

func (c Checkout) showsInAny(words []string) bool {
	return c.ShowsIn([]byte(strings.Join(words, "\n")))
}

// markWords marks the paths in a compiler's messages. Each follows a blank, a quote, or a colour's code.
func (c Checkout) markWords(words string) string {
	for i, folder := range c.Folders {
		pieces := strings.Split(words, folder+"/")
		var marked strings.Builder
		for at, piece := range pieces[:len(pieces)-1] {
			if marked.WriteString(piece); startsPath(piece) && (at == 0 || piece != "") {
				marked.WriteString(checkoutMarks[i] + "/")
			} else {
				marked.WriteString(folder + "/")
			}
		}
		words = marked.String() + pieces[len(pieces)-1]
	}
	return words
}

func startsPath(before string) bool {
	if at := strings.LastIndex(before, "\x1b["); at >= 0 && strings.Trim(before[at+2:], "0123456789;mK") == "" {
		return true
	}
	return before == "" || strings.ContainsAny(before[len(before)-1:], " \n\"'(")
}

// markPairs are for a strings.Replacer that undoes Mark.
func (c Checkout) markPairs() (pairs []string) {
	for i, folder := range c.Folders {
		pairs = append(pairs, checkoutMarks[i], folder)
	}
	return pairs
}

// Checkout is that of Options.
func (r *Runner) Checkout() Checkout { return r.options.Checkout }
