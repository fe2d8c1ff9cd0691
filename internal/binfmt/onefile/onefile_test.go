package onefile

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// The packed program prints its vendor, or one of its surroundings.
const programSource = `
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
extern char **environ;
const char *vendor(void);
int main(int argc, char **argv) {
  char path[4096] = "";
  if (argc == 1) return puts(vendor()) < 0;
  if (!strcmp(argv[1], "exe")) return readlink("/proc/self/exe", path, sizeof path) < 0 || puts(path) < 0 || fflush(stdout) || getchar() > 0;
  for (char **word = argv; *word; word++) printf("[%s]", *word);
  for (char **word = environ; *word; word++) printf("{%s}", *word);
  printf(" next descriptor %d, ignoring %d, ", dup(0), signal(SIGHUP, SIG_DFL) == SIG_IGN);
  for (int c; (c = getchar()) != EOF;) putchar(c);
  return 42;
}`

// node is a folder that stands for a machine: the starter looks for devices
// and temporary folders under its working directory.
type node struct {
	t         *testing.T
	dir, file string
}

func (n node) command(env string, args ...string) *exec.Cmd {
	command := exec.Command(n.file, args...)
	command.Dir, command.Env = n.dir, append([]string{}, strings.Fields(env)...)
	return command
}

func (n node) run(env string, args ...string) testenv.Result {
	return testenv.Exec(n.t, n.command(env, args...))
}

func (n node) Write(name, content string) {
	path := filepath.Join(n.dir, name)
	require.NoError(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(n.t, os.WriteFile(path, []byte(content), 0o755))
}

func (n node) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
	require.NoError(n.t, err)
	return paths
}

func (n node) addAMD(versions ...int) {
	const topology = "sys/devices/virtual/kfd/kfd/topology/nodes/%d/properties"
	n.Write("dev/kfd", "")
	n.Write(fmt.Sprintf(topology, 0), "cpu_cores_count 64\nsimd_count 0\n")
	for i, version := range versions {
		n.Write(fmt.Sprintf(topology, i+1), fmt.Sprintf("simd_count 416\ngfx_target_version %d\ndrm_render_minor %d\n", version, 128+i))
		n.Write(fmt.Sprint("dev/dri/renderD", 128+i), "")
	}
}

type fixture struct {
	dir      string
	starter  []byte
	programs []Program
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{dir: t.TempDir()}
	require.NoError(t, os.CopyFS(f.dir, StarterSources))
	node{t: t, dir: f.dir}.Write("main.c", programSource)
	node{t: t, dir: f.dir}.Write("lib.c", "const char *vendor(void) { return VENDOR; }")
	gcc := func(output, args string) []byte {
		command := exec.Command("gcc", append(strings.Fields(args), "-o", output)...)
		command.Dir = f.dir
		testenv.MustExec(t, command)
		data, err := os.ReadFile(filepath.Join(f.dir, output))
		require.NoError(t, err)
		return data
	}
	f.starter = gcc("first", `-Wall -Wextra -Werror -DNODE_ROOT="." -DSYSTEM_TEMP="tmp","spare" starter/starter.c`)
	f.programs = []Program{
		{gpu.AMD, []string{"gfx11-generic", "gfx90a:xnack-"}, []File{{}, {"lib/libv.so", gcc("libv.so", `-shared -fPIC -DVENDOR="amd" lib.c`)}}},
		{gpu.NVIDIA, []string{"sm_80"}, []File{{"bin/app", gcc("app", `-DVENDOR="nvidia" main.c lib.c`)}}},
	}
	f.programs[0].Files[0] = File{"bin/app", gcc("app", "main.c -L. -lv -Wl,-rpath,$ORIGIN/../lib")}
	return f
}

func (f *fixture) packed(t *testing.T) []byte {
	var packed bytes.Buffer
	require.NoError(t, Write(&packed, f.starter, f.programs))
	return packed.Bytes()
}

func (f *fixture) newNode(t *testing.T) node {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	n := node{t, dir, filepath.Join(dir, "app")}
	n.Write("app", string(f.packed(t)))
	n.Write("tmp/.keep", "")
	return n
}

func TestStarter(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	f := newFixture(t)
	for name, test := range map[string]func(*testing.T, *fixture){
		"picks the vendor that fits":       testChoice,
		"passes everything through":        testPassing,
		"64 ranks start at once":           testManyRanks,
		"mends and cleans its folder":      testUpkeep,
		"avoids folders it cannot trust":   testPlaces,
		"survives strip and refuses a cut": testDamage,
	} {
		t.Run(name, func(t *testing.T) { test(t, f) })
	}
}

func testChoice(t *testing.T, f *fixture) {
	const mi210, mi300, radeon, integrated = 90010, 90402, 110000, 100306
	for _, c := range []struct {
		amd    []int
		nvidia bool
		env    string
		want   string // a vendor, or part of the complaint
		exit   int
	}{
		{[]int{mi210}, false, "", "amd", 0},
		{[]int{radeon}, false, "", "amd", 0},
		{nil, true, "", "nvidia", 0},
		{nil, true, "CUDA_VISIBLE_DEVICES=GPU-12ab", "nvidia", 0},
		{[]int{mi210}, true, "", "amd", 0},
		{[]int{integrated}, true, "", "nvidia", 0},
		{[]int{integrated}, true, "HSA_OVERRIDE_GFX_VERSION=11.0.0", "amd", 0},
		{[]int{mi210}, true, "ROCR_VISIBLE_DEVICES=", "nvidia", 0},
		{[]int{integrated, mi210}, true, "ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=1", "nvidia", 0},
		{[]int{integrated, mi210}, true, "ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0", "amd", 0},
		{[]int{mi210}, true, "HIPBUILD_VENDOR=nvidia", "nvidia", 0},
		{nil, false, "HIPBUILD_VENDOR=amd", "amd", 0},
		{nil, false, "HIPBUILD_VENDOR=intel", `"intel", but must be amd or nvidia`, 2},
		{nil, false, "", "found: no AMD GPU (/dev/kfd: No such file or directory)\n  found: no NVIDIA GPU", 1},
		{[]int{mi300, mi300}, false, "", "found: AMD gfx942, for which there is no code", 1},
		{nil, true, "CUDA_VISIBLE_DEVICES=", "NVIDIA GPUs, all hidden by CUDA_VISIBLE_DEVICES", 1},
		{[]int{mi210}, true, "CUDA_VISIBLE_DEVICES=-1", "AMD GPUs, all hidden by CUDA_VISIBLE_DEVICES", 1},
	} {
		n := f.newNode(t)
		if c.amd != nil {
			n.addAMD(c.amd...)
		}
		if c.nvidia {
			n.Write("dev/nvidiactl", "")
			n.Write("dev/nvidia3", "")
		}
		result := n.run(c.env)
		assert.Equal(t, c.exit, result.Exit, c)
		if c.exit == 0 {
			assert.Equal(t, c.want+"\n", result.Output(), c)
		} else {
			assert.Contains(t, result.Stderr, c.want, c)
			assert.Contains(t, result.Stderr, "holds: amd code for gfx11-generic gfx90a:xnack-\n  holds: nvidia code for sm_80", c)
		}
	}

	n := f.newNode(t)
	n.addAMD(mi210)
	n.Write("dev/nvidiactl", "")
	require.NoError(t, os.RemoveAll(filepath.Join(n.dir, "dev/dri")))
	assert.Regexp(t, `renderD\* may be used\n.*nvidiaN may be used`, n.run("").Stderr, "a container that was given no device")
}

func testPassing(t *testing.T, f *fixture) {
	n := f.newNode(t)
	start := func(program string) testenv.Result {
		command := exec.Command("nohup", program, "a b", "", "--help")
		command.Dir, command.Env, command.Stdin = n.dir, []string{"HIPBUILD_VENDOR=nvidia", "K=V"}, strings.NewReader("input")
		return testenv.Exec(t, command)
	}
	want := "[./app][a b][][--help]{HIPBUILD_VENDOR=nvidia}{K=V} next descriptor 3, ignoring 1, input"
	for range 2 { // the first start unpacks
		assert.Equal(t, testenv.Result{Stdout: want, Exit: 42}, start("./app"))
	}

	running, executable := n.hold("HIPBUILD_VENDOR=amd")
	assert.Regexp(t, fmt.Sprintf(`^%s/tmp/hipbuild-%d-[^/]+/app-amd-[0-9a-f]{32}/bin/app$`, n.dir, os.Geteuid()), executable)
	require.NoError(t, running.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, running.Wait(), "signal: terminated")
}

// hold starts the program, leaves it waiting, and returns its /proc/self/exe.
func (n node) hold(env string) (*exec.Cmd, string) {
	command := n.command(env, "exe")
	stdin, err := command.StdinPipe()
	require.NoError(n.t, err)
	stdout, err := command.StdoutPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, command.Start())
	n.t.Cleanup(func() { _ = stdin.Close(); _ = command.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(n.t, err)
	return command, strings.TrimSpace(line)
}

func testManyRanks(t *testing.T, f *fixture) {
	n := f.newNode(t)
	var ranks errgroup.Group
	for range 64 {
		ranks.Go(func() error {
			out, err := n.command("HIPBUILD_VENDOR=amd").CombinedOutput()
			assert.Equal(t, "amd\n", string(out))
			return err
		})
	}
	require.NoError(t, ranks.Wait())
	assert.Len(t, n.glob("tmp/*/*/*"), 2, "bin and lib of one vendor, and no draft")
}

func testUpkeep(t *testing.T, f *fixture) {
	n := f.newNode(t)
	require.Equal(t, "amd\n", n.run("HIPBUILD_VENDOR=amd").Output())
	library := n.glob("tmp/*/*/lib/libv.so")[0]
	require.NoError(t, os.Truncate(library, 0))
	require.Equal(t, "amd\n", n.run("HIPBUILD_VENDOR=amd").Output())

	// Unpacking another program removes the old ones, unless they are running or were just started.
	age := func() {
		old := time.Now().Add(-2 * time.Hour)
		require.NoError(t, os.Chtimes(filepath.Dir(filepath.Dir(library)), old, old))
	}
	unpackOther := func() {
		for _, folder := range n.glob("tmp/*/app-nvidia-*") {
			require.NoError(t, os.RemoveAll(folder))
		}
		require.Equal(t, "nvidia\n", n.run("HIPBUILD_VENDOR=nvidia").Output())
	}
	age()
	n.run("HIPBUILD_VENDOR=amd")
	unpackOther()
	require.FileExists(t, library)

	running, _ := n.hold("HIPBUILD_VENDOR=amd")
	age()
	unpackOther()
	require.FileExists(t, library)

	require.NoError(t, running.Process.Kill())
	require.Error(t, running.Wait())
	unpackOther()
	assert.Empty(t, n.glob("tmp/*/app-amd-*"))
}

func testPlaces(t *testing.T, f *fixture) {
	n := f.newNode(t)
	assert.Contains(t, n.run("HIPBUILD_VENDOR=amd HIPBUILD_UNPACK_DIR=mine TMPDIR=tmp", "exe").Stdout, "/mine/hipbuild-")
	assert.Contains(t, n.run("HIPBUILD_VENDOR=amd TMPDIR=mine", "exe").Stdout, "/mine/hipbuild-")
	assert.Contains(t, n.run("HIPBUILD_VENDOR=amd TMPDIR=/proc", "exe").Stdout, "/tmp/hipbuild-")

	require.NoError(t, os.Chmod(n.glob("tmp/hipbuild-*")[0], 0o777))
	refused := n.run("HIPBUILD_VENDOR=amd")
	assert.Equal(t, 126, refused.Exit)
	assert.Regexp(t, `(?s)others can write to it.*spare/.*No such file.*HIPBUILD_UNPACK_DIR`, refused.Stderr)
	assert.Contains(t, n.run("HIPBUILD_VENDOR=nvidia", "exe").Stdout, "/memfd:app-nvidia-", "it has no libraries")

	n.Write("spare/.keep", "")
	assert.Contains(t, n.run("HIPBUILD_VENDOR=amd", "exe").Stdout, "/spare/hipbuild-")
}

func testDamage(t *testing.T, f *fixture) {
	n := f.newNode(t)
	testenv.MustExec(t, exec.Command("strip", n.file))
	assert.Equal(t, "amd\n", n.run("HIPBUILD_VENDOR=amd").Output())
	stripped, err := os.ReadFile(n.file)
	require.NoError(t, err)
	programs, err := Read(stripped)
	require.NoError(t, err)
	assert.Equal(t, f.programs, programs)

	packed := f.packed(t)
	for _, damaged := range [][]byte{
		packed[:len(packed)-1],
		slices.Concat(f.starter, make([]byte, len(packed))),
		slices.Concat(packed[:len(f.starter)], bytes.Replace(packed[len(f.starter):], []byte("\x002\x00amd"), []byte("\x009\x00amd"), 1)),
	} {
		n.Write("app", string(damaged))
		result := n.run("HIPBUILD_VENDOR=amd")
		assert.Equal(t, testenv.Result{Stderr: "app: this file is truncated or damaged; copy it again\n", Exit: 126}, result)
		_, err := Read(damaged)
		require.ErrorContains(t, err, "truncated or corrupt")
	}
}

func FuzzPayload(f *testing.F) {
	const seed = "hipbuild programs|1|1|amd|gfx90a|gfx90a|a-amd-0|2|bin/a|3|lib/b|1|abcd"
	for _, text := range []string{seed, strings.Replace(seed, "lib/", "../", 1), strings.Replace(seed, "|3|", "|99999999999|", 1)} {
		f.Add([]byte(strings.ReplaceAll(text, "|", "\x00")))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		programs, _ := parsePayload(payload)
		for _, p := range programs {
			require.NotEmpty(t, p.Files)
			for _, file := range p.Files {
				require.True(t, filepath.IsLocal(file.Path))
			}
		}
	})
}
