package sourcetree

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// maxBranches bounds the {a,b} groups and the ** of one pattern.
	maxBranches = 8
	// maxAlternatives bounds the patterns that its groups stand for together.
	maxAlternatives = 1000
)

// IsPattern reports whether s has wildcards.
func IsPattern(s string) bool { return strings.ContainsAny(s, "*?[{") }

// Matcher returns a function that reports whether a path is the pattern itself or matches it.
func Matcher(pattern string) func(name string) bool {
	var alternatives []string
	if IsPattern(pattern) {
		alternatives, _ = expand(pattern) // Glob reports a bad one
	}
	return func(name string) bool {
		for _, alternative := range alternatives {
			if doublestar.MatchUnvalidated(alternative, name) {
				return true
			}
		}
		return name == pattern
	}
}

// expand returns the patterns without braces that pattern stands for. Matching
// braces in place would try each group again for each way to match a * before it.
func expand(pattern string) ([]string, error) {
	if strings.Count(pattern, "{")+strings.Count(pattern, "**") > maxBranches {
		return nil, fmt.Errorf("a pattern may have at most %d of { and ** together", maxBranches)
	}
	if !doublestar.ValidatePattern(pattern) {
		return nil, errors.New("a [ or { of the pattern is not closed")
	}
	var done []string
	for todo := []string{pattern}; len(todo) > 0; todo = todo[1:] {
		before, choices, after := firstGroup(todo[0])
		if choices == nil {
			done = append(done, before)
		}
		if len(done)+len(todo)-1+len(choices) > maxAlternatives {
			return nil, fmt.Errorf("the braces of a pattern may stand for at most %d patterns", maxAlternatives)
		}
		for _, choice := range choices {
			todo = append(todo, before+choice+after)
		}
	}
	return done, nil
}

// firstGroup cuts a pattern at its first {a,b}. Without one, before is all of it.
func firstGroup(pattern string) (before string, choices []string, after string) {
	depth, start, inClass := 0, 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth++; depth == 1 {
				before, start = pattern[:i], i+1
			}
		case depth == 1 && c == ',':
			choices, start = append(choices, pattern[start:i]), i+1
		case depth == 1 && c == '}':
			return before, append(choices, pattern[start:i]), pattern[i+1:]
		case c == '}':
			depth--
		}
	}
	return pattern, nil, ""
}
