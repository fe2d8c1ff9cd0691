package bazel

import (
	"maps"
	"slices"
	"strings"

	"github.com/bazelbuild/buildtools/build"
)

// attributes are a rule's arguments: strings, bools, lists, maps, or syntax. Empty ones are left out.
type attributes map[string]any

// buildFile collects rules as syntax, so that the printer does all the escaping.
type buildFile struct{ rules []*build.CallExpr }

func (f *buildFile) add(kind, name string, attrs attributes) {
	rule := &build.CallExpr{X: &build.Ident{Name: kind}, ForceMultiLine: true, List: []build.Expr{assign("name", text(name))}}
	for _, key := range slices.Sorted(maps.Keys(attrs)) {
		if value := expression(attrs[key]); value != nil {
			rule.List = append(rule.List, assign(key, value))
		}
	}
	// buildifier takes a project's own folder of this name for a path into another repository.
	if strings.Contains(build.FormatString(rule), "/external/") {
		rule.Before = []build.Comment{{Token: "# buildifier: disable=external-path"}}
	}
	f.rules = append(f.rules, rule)
}

// format prints the file as buildifier would, which also puts the attributes in their usual order.
func (f *buildFile) format() []byte {
	load := &build.LoadStmt{Module: &build.StringExpr{Value: "//hipbuild:defs.bzl"}, ForceCompact: true}
	file := &build.File{Path: buildFileName, Type: build.TypeBuild, Stmt: []build.Expr{
		&build.CommentBlock{Comments: build.Comments{After: []build.Comment{{Token: banner}}}},
		load,
		call("package", assign("default_visibility", list([]string{"//visibility:public"}))),
	}}
	for _, rule := range f.rules {
		kind, _ := rule.X.(*build.Ident)
		isLoaded := slices.ContainsFunc(load.To, func(other *build.Ident) bool { return other.Name == kind.Name })
		if strings.HasPrefix(kind.Name, "hip_") && !isLoaded {
			load.From, load.To = append(load.From, &build.Ident{Name: kind.Name}), append(load.To, &build.Ident{Name: kind.Name})
		}
		file.Stmt = append(file.Stmt, rule)
	}
	return build.Format(file)
}

func expression(value any) build.Expr {
	switch v := value.(type) {
	case string:
		return text(v)
	case bool:
		if v {
			return &build.Ident{Name: "True"}
		}
	case []string:
		if len(v) > 0 {
			return list(v)
		}
	case map[string]string:
		return dictionary(v, text)
	case map[string][]string:
		return dictionary(v, list)
	case build.Expr:
		return v
	}
	return nil
}

func text(s string) build.Expr { return &build.StringExpr{Value: s} }

func list(items []string) build.Expr {
	l := &build.ListExpr{}
	for _, item := range items {
		l.List = append(l.List, text(item))
	}
	return l
}

func dictionary[V any](entries map[string]V, convert func(V) build.Expr) build.Expr {
	if len(entries) == 0 {
		return nil
	}
	d := &build.DictExpr{ForceMultiLine: true}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		d.List = append(d.List, &build.KeyValueExpr{Key: text(key), Value: convert(entries[key])})
	}
	return d
}

func assign(name string, value build.Expr) build.Expr {
	return &build.AssignExpr{LHS: &build.Ident{Name: name}, Op: "=", RHS: value}
}

func call(function string, args ...build.Expr) build.Expr {
	return &build.CallExpr{X: &build.Ident{Name: function}, List: args}
}
