package cmakebuild

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Tree is one vendor's build tree.
type Tree struct {
	CMake         string // the program
	Source, Dir   string
	ToolchainFile string
	Identity      string // of the Toolchain that wrote that file
	Generator     string // for a new tree; empty leaves the choice to CMake
	BuildType     string
	Variables     map[string]string // further cache variables
	Options       map[string]string // the toolchain file's, which keeps them up to date in a tree that exists
	Env           []string          // the whole environment; nil means this process's
	vendor        gpu.Vendor
	record        *owned.Record
	targets       []Target // once configured
}

func (t *Tree) run(ctx context.Context, out io.Writer, step string, args ...string) error {
	outcome, err := process.Run(ctx, process.Command{Args: append([]string{t.CMake}, args...), Env: t.Env, Stdout: out, Stderr: out})
	if err == nil && outcome.ExitCode != 0 {
		return fmt.Errorf("CMake could not %s %s", step, t.Dir)
	}
	return err
}

// cache reads CMakeCache.txt, and is empty for a tree that does not exist.
func (t *Tree) cache() map[string]string {
	variables := map[string]string{}
	data, _ := files.ReadRegular(filepath.Join(t.Dir, cacheFile))
	for line := range strings.Lines(string(data)) {
		if key, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok {
			name, _, _ := strings.Cut(key, ":")
			variables[name] = value
		}
	}
	return variables
}

// triedHIP reports whether the project has asked CMake for the HIP language.
func (t *Tree) triedHIP() bool {
	found, _ := fs.Glob(os.DirFS(t.Dir), privateFolder+"/*/CompilerIdHIP")
	return len(found) > 0
}

func (t *Tree) targetList() string {
	name := "hipbuild-targets.txt"
	if strings.Contains(t.cache()["CMAKE_GENERATOR"], "Multi-Config") {
		name = "hipbuild-targets-" + t.BuildType + ".txt"
	}
	return filepath.Join(t.Dir, privateFolder, name)
}

// Configure makes the tree, or brings its settings up to date. It starts no process
// if they are; a change to the project's own files is noticed by Build.
func (t *Tree) Configure(ctx context.Context, out io.Writer) error {
	cache := t.cache()
	if len(cache) > 0 && !isOurs(cache) {
		return &owned.ForeignError{Path: filepath.Join(t.Dir, cacheFile)}
	}
	want := map[string]string{"CMAKE_BUILD_TYPE": t.BuildType}
	maps.Copy(want, t.Variables)
	maps.DeleteFunc(want, func(name, _ string) bool { return t.Options[name] != "" })
	args := []string{"-S", t.Source, "-B", t.Dir}
	fresh := cache["_HIPBUILD_CONFIGURED_WITH"] != t.Identity || !sameFile(cache["CMAKE_HOME_DIRECTORY"], t.Source) ||
		!sameFile(cache["CMAKE_CACHEFILE_DIR"], t.Dir) || !sameFile(cache["CMAKE_TOOLCHAIN_FILE"], t.ToolchainFile)
	if fresh {
		args = append(args, "--fresh", "--toolchain", t.ToolchainFile)
		if generator := cmp.Or(cache["CMAKE_GENERATOR"], t.Generator); generator != "" {
			args = append(args, "-G", generator)
		}
		args = append(args, t.usersVariables(cache)...)
	}
	preloads := exists(filepath.Join(t.Dir, preloadFile))
	for _, name := range slices.Sorted(maps.Keys(t.Options)) {
		if (fresh || !preloads) && !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-D"+name+"=") }) {
			args = append(args, "-D"+name+":"+cmake.PassedType+"="+t.Options[name])
		}
	}
	settled := !fresh && preloads && exists(t.targetList()) && (exists(t.Dir+"/build.ninja") || exists(t.Dir+"/Makefile"))
	for _, name := range slices.Sorted(maps.Keys(want)) {
		args = append(args, "-D"+name+"="+want[name])
		settled = settled && cache[name] == want[name]
	}
	if settled {
		return nil
	}
	// Until it succeeds, the tree must not pass for settled.
	if err := os.Remove(t.targetList()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return t.recordChanges(func() error { return t.run(ctx, out, "configure", args...) })
}

// usersVariables returns the -D that the user gave CMake for this tree, so that a new compiler does not lose them.
func (t *Tree) usersVariables(cache map[string]string) (args []string) {
	for _, key := range slices.Sorted(maps.Keys(cache)) {
		name, isUsers := strings.CutPrefix(key, "_HIPBUILD_USERS_")
		value, isSet := cache[name]
		if isUsers && isSet && !chosenByHipbuild.MatchString(name) {
			args = append(args, "-D"+name+"="+value)
		}
	}
	return args
}

var chosenByHipbuild = lazyregexp.New(`^(HIPBUILD_|CMAKE_(BUILD_TYPE|TOOLCHAIN_FILE|\w+_COMPILER)$)`)

func exists(path string) bool { return sameFile(path, path) }

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}

// BuildOptions say what to build and how.
type BuildOptions struct {
	Targets   []string // none means all
	Jobs      int      // 0 means one per core
	KeepGoing bool
	Verbose   bool
}

// Build runs the tree's build tool.
func (t *Tree) Build(ctx context.Context, out io.Writer, o BuildOptions) error {
	args := []string{"--build", t.Dir, "--config", t.BuildType, "--parallel", strconv.Itoa(cmp.Or(o.Jobs, runtime.GOMAXPROCS(0)))}
	if o.Verbose {
		args = append(args, "--verbose")
	}
	if len(o.Targets) > 0 {
		args = append(append(args, "--target"), o.Targets...)
	}
	if o.KeepGoing {
		if args = append(args, "--", "-k"); strings.Contains(t.cache()["CMAKE_GENERATOR"], "Ninja") {
			args = append(args, "0")
		}
	}
	return t.run(ctx, out, "build", args...)
}

// Install runs the project's own install rules.
func (t *Tree) Install(ctx context.Context, out io.Writer, prefix string) error {
	return t.run(ctx, out, "install", "--install", t.Dir, "--config", t.BuildType, "--prefix", prefix)
}

// installed lists the files of the last Install. CMake records them without DESTDIR.
func (t *Tree) installed() (paths []string) {
	list, _ := os.ReadFile(filepath.Join(t.Dir, "install_manifest.txt"))
	for line := range strings.Lines(string(list)) {
		paths = append(paths, filepath.Join(os.Getenv("DESTDIR"), strings.TrimSuffix(line, "\n")))
	}
	return paths
}

// Target is a program or library of a configured tree.
type Target struct {
	Name  string
	Type  string // CMake's, such as EXECUTABLE or STATIC_LIBRARY
	InAll bool   // whether a build that names no target makes it
	Path  string // empty for an object library
}

// Targets reads the list that the toolchain file leaves in the tree.
func (t *Tree) Targets() ([]Target, error) {
	data, err := os.ReadFile(t.targetList())
	if err != nil {
		return nil, fmt.Errorf("%s was not configured with hipbuild's toolchain file: %w", t.Dir, err)
	}
	rest, ok := strings.CutPrefix(string(data), "hipbuild targets 1\n")
	if !ok {
		return nil, fmt.Errorf("%s is of another format; run `hipbuild clean`", t.targetList())
	}
	var targets []Target
	for line := range strings.Lines(rest) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 4); len(fields) == 4 {
			targets = append(targets, Target{Name: fields[0], Type: fields[1], InAll: fields[2] == "1", Path: fields[3]})
		}
	}
	return targets, nil
}

// Test is one of the project's tests, with the ctest command that runs it alone.
type Test struct {
	Name    string
	Command []string
}

// Tests lists the tests of a built tree.
func (t *Tree) Tests(ctx context.Context) ([]Test, error) {
	ctest := []string{cmp.Or(t.cache()["CMAKE_CTEST_COMMAND"], "ctest"), "--test-dir", t.Dir, "-C", t.BuildType}
	var stdout, stderr bytes.Buffer
	outcome, err := process.Run(ctx, process.Command{Args: append(slices.Clip(ctest), "--show-only=json-v1"), Env: t.Env, Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return nil, err
	}
	var listed struct{ Tests []Test }
	if err := json.Unmarshal(stdout.Bytes(), &listed); err != nil || outcome.ExitCode != 0 {
		return nil, fmt.Errorf("ctest could not list the tests of %s: %s", t.Dir, strings.TrimSpace(stderr.String()))
	}
	for i, test := range listed.Tests {
		listed.Tests[i].Command = append(slices.Clip(ctest), "--output-on-failure", "-R", "^"+regexp.QuoteMeta(test.Name)+"$")
	}
	return listed.Tests, nil
}
