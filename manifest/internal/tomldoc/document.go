// Package tomldoc reads a TOML file as people save it, into a tree that knows
// where each key and value stands. The TOML library gives the values but keeps
// positions to itself, so a small scanner walks the text beside it.
package tomldoc

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// The limits keep a wrong file from costing more than a moment.
const (
	MaxSize   = 4 << 20
	MaxDepth  = 32
	MaxValues = 200_000
	MaxString = 64 << 10
)

// Span is a range of bytes in a document's text.
type Span struct{ Start, End int }

// Node is a table, an array or a plain value.
type Node struct {
	Name    string // the last part of its key
	NameAt  Span
	ValueAt Span // the same as NameAt for a table with a header
	Value   any  // as the TOML library gives it
	Fields  map[string]*Node
	Items   []*Node
}

// Document is a parsed file.
type Document struct {
	Root *Node
	name string
	text string
}

// Parse reads data, which errors call name. In the strings of keys for which
// isPath holds, a backslash separates folders and never escapes.
func Parse(name string, data []byte, isPath func(key []string) bool) (*Document, error) {
	d := &Document{name: name, Root: &Node{}}
	if err := d.decodeText(data); err != nil {
		return nil, err
	}
	s := scanner{doc: d, text: []byte(d.text), isPath: isPath}
	if s.scanFile(); s.err != nil {
		return nil, s.err
	}
	var values map[string]any
	if _, err := toml.Decode(string(s.text), &values); err != nil {
		return nil, d.syntaxError(err)
	}
	d.Root.fill(values)
	return d, nil
}

// Field returns the field of that name. It is nil if there is none, or n is nil.
func (n *Node) Field(name string) *Node {
	if n == nil {
		return nil
	}
	return n.Fields[name]
}

// Ordered returns a table's fields in the order of the file.
func (n *Node) Ordered() []*Node {
	if n == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(n.Fields), func(a, b *Node) int {
		if a.NameAt.Start != b.NameAt.Start {
			return a.NameAt.Start - b.NameAt.Start
		}
		return strings.Compare(a.Name, b.Name)
	})
}

// child returns the field of that name, which it adds if need be.
func (n *Node) child(name string, at Span) *Node {
	if n.Fields[name] == nil {
		if n.Fields == nil {
			n.Fields = map[string]*Node{}
		}
		n.Fields[name] = &Node{Name: name, NameAt: at, ValueAt: at}
	}
	return n.Fields[name]
}

// fill gives the tree its values. The library decides the shape; a node that
// the scanner missed takes its parent's position.
func (n *Node) fill(value any) {
	n.Value = value
	table, _ := value.(map[string]any)
	maps.DeleteFunc(n.Fields, func(name string, _ *Node) bool { return table[name] == nil })
	for name, field := range table {
		n.child(name, n.ValueAt).fill(field)
	}
	array, _ := value.([]any)
	for len(n.Items) < len(array) {
		n.Items = append(n.Items, &Node{ValueAt: n.ValueAt})
	}
	n.Items = n.Items[:len(array)]
	for i, item := range n.Items {
		item.Name, item.NameAt = n.Name, n.NameAt
		item.fill(array[i])
	}
}

func (d *Document) syntaxError(err error) error {
	var parse toml.ParseError
	if !errors.As(err, &parse) {
		return d.Errorf(Span{}, "", "%v", err)
	}
	at := Span{parse.Position.Start, parse.Position.Start + parse.Position.Len}
	start, end := d.lineAround(at.Start)
	return d.Errorf(at, syntaxHint(parse.Message, d.text[start:end]), "not valid TOML: %s", parse.Message)
}

func syntaxHint(message, line string) string {
	switch {
	case strings.ContainsAny(line, "“”„‘’«»"):
		return `these are typographic quotes; write plain ones (")`
	case strings.HasPrefix(line, "<<<<<<<") || strings.HasPrefix(line, "======="):
		return "a merge conflict is left in the file"
	case strings.Contains(message, "escape") || strings.Contains(message, "hexadecimal digits"):
		return "a backslash starts an escape here; write / in a path, or use 'single quotes'"
	case strings.Contains(message, "expected value but found"):
		return "text needs quotes around it; true and false are in lower case"
	case strings.Contains(message, "already been defined"):
		return "give each key and each table once"
	case strings.HasPrefix(strings.TrimSpace(line), "//") || strings.HasPrefix(strings.TrimSpace(line), ";"):
		return "a comment starts with #"
	}
	return ""
}
