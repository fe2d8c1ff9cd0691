package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// Place is a position in a manifest, such as t.At.Key("libs").Item("m").
// Narrowing to something that is not there leaves the place as it was.
type Place struct {
	file *file
	node *tomldoc.Node
	also []*tomldoc.Node // the same key in `when` tables
}

// file is what all places in one manifest share.
type file struct {
	*tomldoc.Document
	origins map[origin]*tomldoc.Node // where each item of a list, as expanded, was written
}

type origin struct {
	list  *tomldoc.Node
	value string
}

// Key narrows a place to a key below it, in its `when` tables too.
func (p Place) Key(path ...string) Place {
	for _, name := range path {
		if found := findKey(p.node, name); len(found) > 0 {
			p.node, p.also = found[0], found[1:]
		}
	}
	return p
}

func findKey(table *tomldoc.Node, name string) []*tomldoc.Node {
	var found []*tomldoc.Node
	if n := table.Field(name); n != nil {
		found = append(found, n)
	}
	for _, when := range table.Field("when").Ordered() {
		tables := []*tomldoc.Node{when}
		if when.Name == "option" {
			tables = when.Ordered()
		}
		for _, inner := range tables {
			found = append(found, findKey(inner, name)...)
		}
	}
	return found
}

// Item narrows a place to the item of a list that has this value.
func (p Place) Item(value string) Place {
	if p.file == nil {
		return p
	}
	for _, list := range append([]*tomldoc.Node{p.node}, p.also...) {
		if n := p.file.origins[origin{list, value}]; n != nil {
			return Place{file: p.file, node: n}
		}
	}
	return p
}

// Errorf makes an error that shows the place. The hint goes beside the caret and may be empty.
func (p Place) Errorf(hint, format string, args ...any) error {
	if p.node == nil {
		return diag.Usagef("%s", strings.TrimSuffix(fmt.Sprintf(format, args...)+"; "+hint, "; "))
	}
	return p.file.Errorf(p.node.ValueAt, hint, format, args...)
}

func (p Place) errorAtKey(hint, format string, args ...any) error {
	return p.file.Errorf(p.node.NameAt, hint, format, args...)
}

// suggest is the hint for a word that is none of the choices.
func suggest(word string, choices []string) string {
	if closest := diag.Closest(word, choices); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	if len(choices) == 0 {
		return "none is declared"
	}
	const shown = 12
	if len(choices) > shown {
		choices = append(slices.Clone(choices[:shown]), "...")
	}
	return "choose from " + strings.Join(choices, ", ")
}
