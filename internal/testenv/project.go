package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"
)

const manifestName = "hipbuild.toml"

// Project is a folder of sources with a cache, both removed when the test ends.
type Project struct {
	Dir   string
	Cache string   // empty at first, unless an option says otherwise
	Env   []string // NAME=VALUE, on top of the test's environment

	t          testing.TB
	toolchains string   // what options add to the manifest
	enter      []string // precedes each command
}

// Option changes a new project before its files are written.
type Option func(*Project)

// Clang builds with clang 19 or 22, where discovery would choose.
func Clang(major int) Option {
	return func(p *Project) { p.useCompiler("amd", LLVMTool(p.t, major, "clang++")) }
}

// CUDA builds with CUDA 12 or 13, where discovery would choose.
func CUDA(major int) Option {
	return func(p *Project) { p.useCompiler("nvidia", CUDATool(p.t, major, "nvcc")) }
}

func (p *Project) useCompiler(vendor, path string) {
	p.toolchains += fmt.Sprintf("\n[toolchain.%s]\ncompiler = %q\n", vendor, path)
}

// SharedCache uses the suite's cache, which spares probes and
// self-tests. It is for tests that do not mind which actions run.
func SharedCache() Option {
	return func(p *Project) { p.Cache = filepath.Join(suiteDir(p.t), "cache") }
}

// CacheOf uses another project's cache.
func CacheOf(other *Project) Option { return func(p *Project) { p.Cache = other.Cache } }

// Folder names the project's folder.
func Folder(name string) Option {
	return func(p *Project) { p.Dir = filepath.Join(filepath.Dir(p.Dir), name) }
}

// Env sets variables, each as NAME=VALUE.
func Env(variables ...string) Option { return func(p *Project) { p.Env = append(p.Env, variables...) } }

// New makes a project from a txtar archive: each file follows a line "-- NAME --".
func New(t testing.TB, archive string, options ...Option) *Project {
	t.Helper()
	contents := map[string]string{}
	for _, file := range txtar.Parse([]byte(archive)).Files {
		contents[file.Name] = string(file.Data)
	}
	return FromMap(t, contents, options...)
}

// FromDir makes a project from a copy of a folder, less its build/.
func FromDir(t testing.TB, dir string, options ...Option) *Project {
	t.Helper()
	p := FromMap(t, nil, options...)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && name == "build":
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		p.Write(name, string(content))
		return err
	}))
	return p
}

// FromMap makes a project from file names and their contents.
func FromMap(t testing.TB, contents map[string]string, options ...Option) *Project {
	t.Helper()
	// Not t.TempDir, whose name holds the test's, with whatever characters that has.
	base, err := os.MkdirTemp("", "hipbuild-test-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(base) })
	p := &Project{Dir: filepath.Join(base, "project"), Cache: filepath.Join(base, "cache"), t: t}
	for _, option := range options {
		option(p)
	}
	require.NoError(t, os.MkdirAll(p.Dir, 0o777))
	for name, content := range contents {
		p.Write(name, content)
	}
	return p
}

// For returns the same project, reporting its failures to a subtest.
func (p *Project) For(t testing.TB) *Project {
	same := *p
	same.t, same.Env = t, slices.Clone(p.Env)
	return &same
}

// Path joins elem to the project's folder.
func (p *Project) Path(elem ...string) string {
	return filepath.Join(append([]string{p.Dir}, elem...)...)
}

// Write creates or replaces a file. One that starts with "#!" is executable.
func (p *Project) Write(name, content string) {
	p.t.Helper()
	mode := fs.FileMode(0o666)
	if strings.HasPrefix(content, "#!") {
		mode = 0o777
	}
	if name == manifestName && !strings.Contains(content, p.toolchains) {
		content += p.toolchains
	}
	require.NoError(p.t, os.MkdirAll(filepath.Dir(p.Path(name)), 0o777))
	// A child that another test forks meanwhile would hold a script open, and make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(p.t, os.WriteFile(p.Path(name), []byte(content), mode))
}

// Read returns a file's content.
func (p *Project) Read(name string) string {
	p.t.Helper()
	content, err := os.ReadFile(p.Path(name))
	require.NoError(p.t, err)
	return string(content)
}

// Replace edits a file, which must hold old.
func (p *Project) Replace(name, old, with string) {
	p.t.Helper()
	content := p.Read(name)
	require.Contains(p.t, content, old)
	p.Write(name, strings.ReplaceAll(content, old, with))
}

// Remove deletes a file or folder.
func (p *Project) Remove(name string) {
	p.t.Helper()
	require.NoError(p.t, os.RemoveAll(p.Path(name)))
}

// Command prepares a program to run in the project, with its cache, and with hipbuild on PATH.
func (p *Project) Command(program string, args ...string) *exec.Cmd {
	needsTools(p.t)
	words := slices.Concat(p.enter, []string{program}, args)
	cmd := exec.CommandContext(p.t.Context(), words[0], words[1:]...)
	cmd.Dir = p.Dir
	path := filepath.Join(os.Getenv(suiteVariable), "bin") + ":" + os.Getenv("PATH")
	cmd.Env = slices.Concat(cmd.Environ(), []string{"HIPBUILD_CACHE_DIR=" + p.Cache, "PATH=" + path}, p.Env)
	return cmd
}
