package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// productSource returns the text of the files with these extensions that go into the program.
func productSource(t *testing.T, extensions ...string) string {
	var all strings.Builder
	root := os.DirFS(checkout)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "examples", "integration", "testdata", "testenv", "tools"}, entry.Name()) {
			return fs.SkipDir
		}
		if slices.Contains(extensions, path.Ext(name)) && !strings.HasSuffix(name, "_test.go") {
			text, err := fs.ReadFile(root, name)
			all.Write(text)
			return err
		}
		return nil
	}))
	return all.String()
}

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

func TestTheTableOfVariablesNamesThoseOfTheCodeAndNoOthers(t *testing.T) {
	// These are CMake's variables, and a stand-in on nvcc's command line.
	others := []string{"HIPBUILD_PROFILE", "HIPBUILD_TAKE_TURNS", "HIPBUILD_SEED"}
	used := submatches(`"(HIPBUILD(?:_\w+)?)["=]`, productSource(t, ".go", ".c", ".h"))
	rows := strings.Join(submatches(`(?m)^\| ([^|]*)\|`, manual(t)["docs/environment.md"]), " ")
	listed := submatches("`(HIPBUILD[\\w*]*)`", rows)
	covers := func(pattern, name string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	}
	require.Greater(t, len(used), 30)
	for _, name := range used {
		assert.True(t, slices.ContainsFunc(slices.Concat(listed, others), func(p string) bool { return covers(p, name) }), "the table lacks %s", name)
	}
	for _, pattern := range listed {
		assert.True(t, slices.ContainsFunc(used, func(name string) bool { return covers(pattern, name) }), "no code uses %s", pattern)
	}
}

func TestTroubleshootingQuotesMessagesAsTheCodeHasThem(t *testing.T) {
	source := productSource(t, ".go", ".c", ".h", ".cmake")
	column, quoted := 0, 0
	for line := range strings.Lines(manual(t)["docs/troubleshooting.md"]) {
		cells := strings.Split(line, " | ")
		if !strings.HasPrefix(line, "| ") {
			continue
		} else if i := slices.IndexFunc(cells, func(cell string) bool { return cell == "| Message" || cell == "Cause" }); i >= 0 {
			column = i
		}
		for _, message := range submatches("`([^`]+)`", cells[column]) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Trim(message, "… ")), "…", ".+")
			assert.True(t, regexp.MustCompile(pattern).MatchString(source), "no code prints %q", message)
			quoted++
		}
	}
	assert.Greater(t, quoted, 30)
}
