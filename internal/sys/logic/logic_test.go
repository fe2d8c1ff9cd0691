package logic

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	update = flag.Bool("update", false, "rewrite version.txt, with the next number if the code has changed")
	keep   = flag.Bool("keep", false, "with -update, keep the number: the change alters no key and no output")
)

// roots hold all code that makes a key, an output or a remembered answer. So a new package counts until it is exempted.
var roots = []string{"go.mod", "cmake", "gpu", "internal", "manifest", "planner", "presets", "probe"}

// exempt only shows, tests, schedules or installs results.
var exempt = []string{
	"internal/app/bazel", "internal/app/doctor", "internal/app/install", "internal/app/scaffold", "internal/app/suite",
	"internal/engine/sched", "internal/engine/slurm", "internal/show", "internal/sys/diag", "internal/sys/logic", "internal/testenv",
}

// digestOf hashes Go code by its tokens, so that comments and layout do not count, and what it embeds by its bytes.
func digestOf(t *testing.T, module fs.FS, roots ...string) string {
	hash := sha256.New()
	for _, root := range roots {
		require.NoError(t, fs.WalkDir(module, root, func(name string, entry fs.DirEntry, err error) error {
			isStray := err == nil && (strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(name, "~"))
			switch {
			case err == nil && entry.IsDir() && (isStray || entry.Name() == "testdata" || slices.Contains(exempt, name)):
				return fs.SkipDir
			case err != nil, entry.IsDir(), isStray, strings.HasSuffix(name, "_test.go"):
				return err
			}
			content, err := fs.ReadFile(module, name)
			if path.Ext(name) == ".go" {
				content = tokensOf(content)
			}
			_, _ = fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(content))
			return err
		}))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func tokensOf(source []byte) (tokens []byte) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, scanner.ScanComments)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind != token.COMMENT || strings.HasPrefix(text, "//go:") {
			tokens = fmt.Appendf(tokens, "%s %q\n", kind, text)
		}
	}
	return tokens
}

func TestVersionStandsForThisCode(t *testing.T) {
	digest := digestOf(t, os.DirFS("../../.."), roots...)
	if record == Version()+" "+digest+"\n" {
		return
	}
	require.True(t, *update, "code that makes keys or outputs has changed. Run `make logic-version`, or "+
		"`make logic-version KEEP=1` if every key and output stays as it was")
	number, err := strconv.Atoi(Version())
	require.NoError(t, err)
	if !*keep {
		number++
	}
	require.NoError(t, os.WriteFile("version.txt", fmt.Appendf(nil, "%d %s\n", number, digest), 0o666))
}

func TestDigestSeesCodeAndEmbeddedFilesAlone(t *testing.T) {
	with := func(name, content string) string {
		module := fstest.MapFS{"internal/a/a.go": {Data: []byte("package a\nconst flag = `-O2`\n")}, "internal/a/a.c": {}}
		module[name] = &fstest.MapFile{Data: []byte(content)}
		return digestOf(t, module, "internal")
	}
	base := with("internal/a/a.c", "")
	assert.Equal(t, base, with("internal/a/a.go", "// A comment.\npackage a\n\nconst   flag = `-O2`\n"))
	assert.Equal(t, base, with("internal/a/a_test.go", "package a"))
	assert.Equal(t, base, with("internal/show/ui.go", "package ui"))
	assert.NotEqual(t, base, with("internal/a/a.go", "package a\nconst flag = `-O3`\n"))
	assert.NotEqual(t, base, with("internal/a/a.c", "int a;"))
	assert.NotEqual(t, base, with("internal/b/b.go", "package b"))
}
