package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

var (
	editCount = flag.Int("edits", 0, "make this many random edits, and compare every state with a stock build")
	editSeed  = flag.Uint64("edit-seed", 1, "seed of the random edits")
)

// The knobs of the edited project. An edit turns one of them.
const (
	kernelSource = iota
	sharedHeader
	oneArchHeader
	shadowingHeader // absent at 0
	includeOrder
	searchVariable
	defineFlag
	wrapperData
	hostCode // also moves the kernel's lines
	codeFlags
	knobs
)

type editState [knobs]int

// turned has three values for a knob, or two where there is no third.
func (s editState) turned(knob int, random *rand.Rand) editState {
	if knob == includeOrder || knob == searchVariable {
		s[knob] = 1 - s[knob]
	} else {
		s[knob] = (s[knob] + 1 + random.IntN(2)) % 3
	}
	return s
}

// value is what a kernel or host function computes, by the test's own arithmetic.
func (s editState) value(inSource, onFirstArch bool) int {
	value := 0x5000000 | s[sharedHeader]<<4 | s[shadowingHeader]<<12 | s[includeOrder]<<16 | s[searchVariable]<<17 | s[defineFlag]<<18 | s[wrapperData]<<20
	if inSource {
		value |= s[kernelSource]
	}
	if onFirstArch {
		value |= s[oneArchHeader] << 8
	}
	return value
}

const editedProject = `
-- second/shadowed.h --
#define SHADOWED 0
-- left/ordered.h --
#define ORDERED 0
-- right/ordered.h --
#define ORDERED 1
-- path0/searched.h --
#define SEARCHED 0
-- path1/searched.h --
#define SEARCHED 1
-- first/empty --
-- value.h --
#include "shared.h"
#include <shadowed.h>
#include <ordered.h>
#include <searched.h>
#if defined(__gfx90a__) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 800)
#include "one-arch.h"
#else
#define ONE_ARCH 0
#endif
#define VALUE (0x5000000 | SHARED << 4 | ONE_ARCH << 8 | SHADOWED << 12 | ORDERED << 16 | SEARCHED << 17 | DEFINED << 18 | WRAPPED << 20)
-- two.hip --
#include <hip/hip_runtime.h>
#include "value.h"
extern "C" __global__ void two(int *p) { p[threadIdx.x] ^= VALUE; }
void keepsTwo() { two<<<1, 1>>>(nullptr); }
-- host.cpp --
#include "value.h"
int host() { return VALUE; }
`

type editedVendor struct {
	name, toolchain, wrapped string
	archs                    []string
}

func (v editedVendor) files(s editState) map[string]string {
	files := map[string]string{
		"hipbuild.toml": fmt.Sprintf("[project]\nname = 'edits'\ngpus = ['%s']\n[toolchain.%s]\n%s\n[target.app]\nkind = 'executable'\n"+
			"sources = ['one.hip', 'two.hip', 'host.cpp']\nincludes = ['first', 'second', %s]\ndefines = ['DEFINED=%d']\n%s\n",
			strings.Join(v.archs, "', '"), v.name, v.toolchain, []string{"'left', 'right'", "'right', 'left'"}[s[includeOrder]],
			s[defineFlag], []string{"", "rdc = true", "flags = ['-O1']"}[s[codeFlags]]),
		"wrapper":       "#!/bin/sh\nexec " + v.wrapped + " $(cat \"$(dirname \"$0\")/wrapper.flags\") \"$@\"\n",
		"wrapper.flags": fmt.Sprintln("-DWRAPPED=" + fmt.Sprint(s[wrapperData])),
		"shared.h":      fmt.Sprintln("#define SHARED", s[sharedHeader]),
		"one-arch.h":    fmt.Sprintln("#define ONE_ARCH", s[oneArchHeader]),
		"one.hip": fmt.Sprintf(`#include <hip/hip_runtime.h>
#include <stdio.h>
#include "value.h"
int host();
int other() {%s return %d; }
extern "C" __global__ void one(int *p) { p[threadIdx.x] ^= VALUE | %d; }
int main(int argc, char **) { if (argc > 1) one<<<1, 1>>>(nullptr); printf("%%d %%d %%d", VALUE, host(), other()); }
`, strings.Repeat("\n", s[hostCode]), s[hostCode], s[kernelSource]),
	}
	if s[shadowingHeader] > 0 {
		files["first/shadowed.h"] = fmt.Sprintln("#define SHADOWED", s[shadowingHeader])
	}
	return files
}

// move writes the files that differ between two states. A nil from stands for an empty project.
func (v editedVendor) move(p *testenv.Project, from map[string]string, to editState) map[string]string {
	files := v.files(to)
	for name := range from {
		if _, stays := files[name]; !stays {
			p.Remove(name)
		}
	}
	for name, content := range files {
		if from[name] != content {
			p.Write(name, content)
		}
	}
	p.Env = []string{fmt.Sprint("CPATH=path", to[searchVariable])}
	return files
}

func (v editedVendor) program(p *testenv.Project) string {
	return p.Path("build/release", v.name, "bin/app")
}

func (v editedVendor) requireValues(t *testing.T, p *testenv.Project, s editState) {
	t.Helper()
	require.Equal(t, fmt.Sprint(s.value(false, false), s.value(false, false), s[hostCode]), p.MustExec(v.program(p)).Stdout, s)
	code := testenv.Disassembly(t, v.program(p))
	for i, arch := range v.archs {
		for _, kernel := range []string{"one", "two"} {
			require.Contains(t, code[arch][kernel], fmt.Sprintf("%#x", s.value(kernel == "one", i == 0)), "%s on %s in %v", kernel, arch, s)
		}
	}
}

func (v editedVendor) requireStockCode(t *testing.T, p *testenv.Project, s editState) {
	t.Helper()
	stock := testenv.New(t, editedProject)
	v.move(stock, nil, s)
	stock.Build("--stock")
	require.Equal(t, testenv.MachineCode(t, v.program(stock)), testenv.MachineCode(t, v.program(p)), s)
}

// TestRandomEdits grows a tree of states in which each differs from its parent by one edit, so
// that no other edit can hide a missed one. Then it jumps between them at random, making all
// edits between two states before it builds. Each build's program is checked, unless it has
// the very bytes of one that was checked in that state.
func TestRandomEdits(t *testing.T) {
	t.Parallel()
	for _, v := range []editedVendor{
		{"amd", "compiler = './wrapper'", testenv.LLVMTool(t, 19, "clang++"), []string{"gfx90a", "gfx1030"}},
		{"nvidia", "host-compiler = './wrapper'", "g++", []string{"sm_80", "sm_86"}},
	} {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*editSeed, uint64(len(v.name))))
			p := testenv.New(t, editedProject)
			var now editState
			var files map[string]string
			var edits, builds, compiling int
			checked := map[editState][]string{}
			visit := func(s editState) {
				for knob := range knobs {
					if s[knob] != now[knob] {
						edits++
					}
				}
				now, files = s, v.move(p, files, s)
				if builds++; builds%200 == 0 {
					time.Sleep(2100 * time.Millisecond) // older files are judged by their stat
				}
				report := p.Build()
				require.Zero(t, report.Counts.WholeDriver)
				compiling += min(1, len(report.Ran("compile", "front-end", "preprocess")))
				if program := p.Read("build/release/" + v.name + "/bin/app"); !slices.Contains(checked[s], program) {
					if v.requireValues(t, p, s); *editCount > 0 {
						v.requireStockCode(t, p, s)
					}
					checked[s] = append(checked[s], program)
				}
			}

			states := []editState{{}}
			visit(states[0])
			for _, knob := range random.Perm(knobs) {
				parent := states[len(states)-1-random.IntN(min(2, len(states)))]
				states = append(states, parent.turned(knob, random))
				visit(parent)
				visit(states[len(states)-1])
			}
			for edits < max(100, *editCount/2) {
				visit(states[random.IntN(len(states))])
			}
			t.Logf("%d edits in %d builds, of which %d compiled, over %d states", edits, builds, compiling, len(states))

			if *editCount == 0 {
				v.requireStockCode(t, p, now)
			}
			assert.NotEmpty(t, p.Build("--audit").Ran("front-end"))
		})
	}
}

// The wrapper takes a value from the clock, which nothing observes, so its entry is wrong at once.
func TestAuditOfALaunchNamesTheWrongAction(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{
		"a.c": "long a = NOW;\n", "b.c": "long b;\n",
		"cc": "#!/bin/sh\nexec gcc $(case \"$*\" in *'-###'*) ;; *a.c*) date +-DNOW=%s%N;; esac) \"$@\"\n",
	})
	launched(p, "./cc", "-c", "a.c")
	launched(p, "./cc", "-c", "b.c")
	require.Empty(t, launched(p, "./cc", "-c", "a.c"))
	p.Env = append(p.Env, "HIPBUILD_AUDIT=1")
	p.MustRun("launch", "./cc", "-c", "b.c")
	result := p.Run("launch", "./cc", "-c", "a.c")
	assert.Equal(t, 1, result.Exit)
	assert.Regexp(t, `^hipbuild: audit: compile a.c: \S+ from the cache differs from a plain run's\n$`, result.Stderr)
}
