package jit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/testenv"
	"github.com/hipbuild/hipbuild/manifest"
)

// node is an installed target "k" whose code objects are stand-ins, with a C client and no hipbuild.
type node struct {
	*testing.T
	prefix, client string
	library        Library
}

func newNode(t *testing.T) *node {
	n := &node{T: t, prefix: t.TempDir(), library: Library{Dir: t.TempDir()}}
	require.NoError(t, os.Chmod(n.library.Dir, 0o700))
	sel, err := gpu.Resolve(gpu.SplitList("gfx90a:xnack- mi300x rx7900xtx gfx11-generic amdgcnspirv a100 sm_90a sm_100f compute_80 compute_90"), nil, nil, nil)
	require.NoError(t, err)
	for name, text := range deviceheader.Files(sel, gpu.AMD) {
		n.write(filepath.Join(n.prefix, "include", name), string(text))
	}
	for _, vendor := range sel.Vendors() {
		x := &Index{Name: "k", Vendor: vendor, Digest: "d1", Defaults: tune.Params{"TILE": "16", "T": "float"}, Tuned: []tune.Winner{
			{Problem: "a big one", Arch: "gfx942", ComputeUnits: 304, Chiplets: 8, Params: tune.Params{"TILE": "32", "T": "float"}},
			{Problem: "a big one", Arch: "gfx942", ComputeUnits: 228, Chiplets: 6, Params: tune.Params{"TILE": "64", "T": "float"}},
			{Problem: "a big one", Arch: "gfx1100", ComputeUnits: 96, Chiplets: 1, Params: tune.Params{"TILE": "64", "T": "half"}},
			{Problem: "a big one", Arch: "sm_80", ComputeUnits: 108, Chiplets: 1, Params: tune.Params{"TILE": "32", "T": "half"}},
		}}
		target := Target{Project: &manifest.Project{}, Manifest: &manifest.Target{}, Vendor: vendor, Selection: sel, Warn: func(string) {}}
		x.Prebuilt = target.variants(x, true)
		dir := filepath.Join(n.prefix, "share/hipbuild", string(vendor), "code")
		for _, file := range x.Files() {
			n.write(filepath.Join(dir, file), string(x.encode()))
		}
	}

	n.client = filepath.Join(n.prefix, "bin", "client")
	require.NoError(t, os.Mkdir(filepath.Dir(n.client), 0o777))
	args := []string{"-std=c99", "-Wall", "-Wextra", "-Werror", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all",
		"-I", filepath.Join(n.prefix, "include"), "testdata/client.c", "-o", n.client}
	testenv.MustExec(t, exec.Command(testenv.Tool(t, "gcc"), append(args, testenv.AMD(t, 19).HostFlags...)...))
	t.Setenv("HIPBUILD_JIT_DIR", n.library.Dir)
	return n
}

func (n *node) write(path, text string) {
	require.NoError(n, files.WriteAtomic(path, []byte(text), 0o755))
}

func (n *node) run(env string, args ...string) testenv.Result {
	cmd := exec.Command(n.client, args...)
	cmd.Env = append(strings.Fields(env), "ASAN_OPTIONS=detect_leaks=0", "PATH="+filepath.Join(n.prefix, "bin"), "HIPBUILD_JIT_DIR="+n.library.Dir)
	return testenv.MustExec(n, cmd)
}

func (n *node) find(mode Mode, d gpu.Device, problem, set string) string {
	return strings.TrimSpace(n.run(fmt.Sprint("HIPBUILD_JIT=", mode), "find", d.TargetID, fmt.Sprint(d.ComputeUnits), problem, set).Stdout)
}

func (n *node) request(name, problem, set string) (*Code, Request) {
	sel, err := gpu.Resolve([]string{name}, nil, nil, nil)
	require.NoError(n, err)
	params, err := tune.ParseParams(strings.Fields(strings.ReplaceAll(set, ",", " ")))
	require.NoError(n, err)
	code, err := Open(n.prefix, "k", sel.Devices[0].Vendor)
	require.NoError(n, err)
	code.Recipe = func() (*Recipe, error) { return nil, errors.New("no compiler here") }
	return code, Request{Device: sel.Devices[0], Problem: problem, Set: params}
}

func TestHeader(t *testing.T) {
	n := newNode(t)
	for name, test := range map[string]func(*node){
		"LooksUpAsTheCommandDoes":             testLookupOrder,
		"ComputesTheLibrarysKey":              testLibraryKey,
		"LoadsOncePerDeviceFromManyThreads":   testLoadsOnce,
		"RefusesBadRequestsAndOpenLibraries":  testRefusals,
		"StartsHipbuildWithDataAsItsOwnWords": testSpawn,
	} {
		t.Run(name, func(t *testing.T) { test(&node{t, n.prefix, n.client, n.library}) })
	}
}

func testLookupOrder(n *node) {
	for _, c := range []struct{ gpu, problem, set, want string }{
		{"mi210", "", "", "k-gfx90a_xnack-.hsaco"},
		{"mi250x", "", "TILE=16", "k-gfx90a_xnack-.hsaco"},
		{"gfx90a:xnack+", "", "", "k-amdgcnspirv.hsaco"},
		{"mi300x", "a big one", "", "k.T-float.TILE-32-gfx942.hsaco"},
		{"mi300x", "a big one", "TILE=16", "k-gfx942.hsaco"},
		{"mi300x", "a big", "", "k-gfx942.hsaco"},
		{"mi300a", "a big one", "", "k-gfx942.hsaco"},
		{"mi300x", "", "TILE=1", ""},
		{"rx7900xtx", "", "T=half", "k.T-half.TILE-64-gfx1100.hsaco"},
		{"rx7600", "", "", "k-gfx11-generic.hsaco"},
		{"rx7600", "", "TILE=64", ""},
		{"rx9070", "", "", "k-amdgcnspirv.hsaco"},
		{"a100", "a big one", "", "k.T-half.TILE-32-sm_80.cubin"},
		{"l4", "", "TILE=1,TILE=32", "k.T-half.TILE-32-sm_80.cubin"},
		{"h100", "", "", "k-sm_90a.cubin"},
		{"b300", "", "", "k-sm_100f.cubin"},
		{"rtx5090", "", "", "k-compute_90.ptx"},
		{"t4", "", "", ""},
	} {
		code, request := n.request(c.gpu, c.problem, c.set)
		for _, mode := range []Mode{PrebuiltOnly, Fallback} {
			variant, err := (&Maker{Stderr: io.Discard}).Get(n.Context(), code, request, mode)
			inC := n.find(mode, request.Device, c.problem, c.set)
			if c.want == "" {
				assert.ErrorContains(n, err, "no prebuilt k with", c)
				assert.Contains(n, inC, "status 2: ", c)
				continue
			}
			require.NoError(n, err, c)
			assert.Equal(n, c.want, filepath.Base(variant.Path), c)
			assert.Equal(n, variant.Path+" "+variant.Params.String(), inC, c)
		}
	}
}

func testLibraryKey(n *node) {
	seen := map[string]bool{}
	// Values of many lengths put the key's end all over SHA-256's padding.
	for i, name := range []string{"mi210", "mi250x", "gfx90a:xnack+", "mi300a", "mi300x", "rx7600", "a100", "l4", "h100", "b300"} {
		for _, length := range []int{1 + i, 11 + i, 21 + i} {
			set := "TILE=" + strings.Repeat("7", length)
			code, request := n.request(name, "", set)
			wanted := code.Defaults.With(request.Set)
			path := filepath.Join(n.library.Dir, newOrder(code, request, wanted).name)
			n.write(path, "code")
			assert.Equal(n, path+" "+wanted.String(), n.find(LibraryOnly, request.Device, "", set))
			seen[path] = true
		}
	}
	assert.Len(n, seen, 30)

	// The library comes before code that was built with another GPU's facts, and after an exact match.
	for name, want := range map[string]string{"mi300a": n.library.Dir, "mi300x": n.prefix} {
		code, request := n.request(name, "", "")
		n.write(filepath.Join(n.library.Dir, newOrder(code, request, code.Defaults).name), "code")
		assert.Contains(n, n.find(Fallback, request.Device, "", ""), want+"/")
	}
}

func testLoadsOnce(n *node) {
	// HIP tells 48 multiprocessors for the 96 compute units that were tuned on.
	assert.Contains(n, n.run("HIPBUILD_CODE_DIR="+n.prefix, "load", "gfx1100", "48", "a big one", "").Stdout, "2 loads, TILE 64\n")

	code, request := n.request("mi100", "", "")
	n.write(filepath.Join(n.library.Dir, newOrder(code, request, code.Defaults).name), "")
	assert.Regexp(n, `status 3: hipModuleLoad\(.*\.hsaco\) failed: invalid image`, n.run("HIPBUILD_JIT=2", "load", "gfx908", "120", "", "").Stdout)
}

func testRefusals(n *node) {
	_, request := n.request("mi210", "", "")
	for _, set := range []string{"TILE", "TILE=", "TIL=1", "=1", ",", "TILE=1;id", "TILE=../x", "TILE=1 -O0", "TILE=" + strings.Repeat("1", 5000)} {
		assert.Contains(n, n.find(LibraryOnly, request.Device, "", set), "status 1: ", set)
	}

	odd := n.run("HIPBUILD_JIT=yes", "find", "gfx90a", "104", "", "TILE=3")
	assert.Equal(n, "warning: HIPBUILD_JIT=\"yes\" is not 0, 1 or 2, and means 0\n", odd.Stderr)
	assert.Contains(n, odd.Stdout, "set HIPBUILD_JIT=1")
	assert.Contains(n, n.run("HIPBUILD_CODE_DIR=/nowhere", "find", "gfx90a", "104", "", "").Stdout, "/nowhere holds no readable amd code")

	require.NoError(n, os.Chmod(n.library.Dir, 0o770))
	defer func() { require.NoError(n, os.Chmod(n.library.Dir, 0o700)) }()
	assert.Contains(n, n.find(LibraryOnly, request.Device, "", ""), "others can write to it")
	assert.ErrorContains(n, n.library.open(), "others can write to it")
}

func testSpawn(n *node) {
	_, request := n.request("mi210", "", "")
	assert.Contains(n, n.find(LibraryOnly, request.Device, "", "TILE=5"), "cannot start hipbuild to compile it")

	script := filepath.Join(n.TempDir(), "stand-in")
	n.write(script, "#!/bin/sh\nprintf '[%s]' \"$@\" >&2\n")
	assert.Equal(n, "status 2: [jit][get][--mode][2][--code]["+n.prefix+"/share/hipbuild/amd/code][--gpu][gfx90a][--compute-units][104][--set][T=float,TILE=-5][--][k]\n",
		n.run("HIPBUILD_JIT=2 HIPBUILD="+script, "find", "gfx90a", "104", "$(id)", "TILE=-5").Stdout)
}
