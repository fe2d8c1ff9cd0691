package callgraph

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// source has one of each kind of instruction that device code is made of, each followed by a call.
const source = `
typedef float Four __attribute__((vector_size(16)));
struct Pair { long a, b; };
int counter, table[3] = {1, 2, 3};
void declared(int, ...);
__attribute__((noinline, weak)) void spare(void) { counter++; }
__attribute__((noinline)) static float half(float x) { return -x / 2; }
__attribute__((noinline)) struct Pair pair(long a) { return (struct Pair){a, a > 2 ? a : table[a]}; }
void other(void) __attribute__((alias("spare")));
Four all(Four v, int n, int (*indirect)(int)) {
  v[n] = half(v[1]);
  v = __builtin_shufflevector(v, v, 1, 0, 3, 2);
  switch (n) { case 1: spare(); break; case 7: declared(1, 2.5); __builtin_unreachable(); }
  __atomic_fetch_add(&counter, pair(n).b, __ATOMIC_RELAXED);
  __atomic_compare_exchange_n(&counter, &n, 3, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  __atomic_store_n(&counter, __atomic_load_n(table, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  __asm__ volatile("" ::: "memory");
  while (n && indirect(n--)) spare();
  return v * half(n);
}
`

func pipe(t *testing.T, input []byte, program string, args ...string) []byte {
	command := exec.Command(program, args...)
	command.Stdin = bytes.NewReader(input)
	return []byte(testenv.MustExec(t, command).Stdout)
}

func compile(t *testing.T, major int, text, flags string) []byte {
	return pipe(t, []byte(text), testenv.LLVMTool(t, major, "clang"), strings.Fields("-x c -c -emit-llvm -o - "+flags+" -")...)
}

// callsIn reads the same graph from LLVM's text.
func callsIn(text string) map[string][]string {
	graph := map[string][]string{}
	bodies := regexp.MustCompile(`(?ms)^define [^@]*@(\w+)(.*?)^}`).FindAllStringSubmatch(text, -1)
	for _, body := range bodies {
		graph[body[1]] = nil
	}
	for _, body := range bodies {
		for _, call := range regexp.MustCompile(`call [^@\n]*@(\w+)\(`).FindAllStringSubmatch(body[2], -1) {
			if _, defined := graph[call[1]]; defined {
				graph[body[1]] = append(graph[body[1]], call[1])
			}
		}
	}
	return graph
}

func TestCallsAreThoseThatLLVMPrints(t *testing.T) {
	for _, major := range []int{19, 22} {
		for _, flags := range []string{"-O0", "-O2 -g -ffast-math", "-O2 -g --target=amdgcn-amd-amdhsa -nogpulib -Xclang -disable-llvm-passes"} {
			data := compile(t, major, source, flags)
			graph := map[string][]string{}
			for _, f := range Read(data) {
				graph[f.Name] = nil
				for _, callee := range f.Callees {
					graph[f.Name] = append(graph[f.Name], callee.Name)
				}
			}
			assert.Equal(t, callsIn(string(pipe(t, data, testenv.LLVMTool(t, major, "llvm-dis")))), graph, fmt.Sprint(major, flags))
			assert.Len(t, graph["all"], 5)
			assert.True(t, Defines(data, "spare"))
			assert.False(t, Defines(data, "declared"))
		}
	}
}

func TestLetGoChangesTheLinkageOfAWeakFunctionAlone(t *testing.T) {
	data := compile(t, 19, source, "-O0")
	show := func() string { return string(pipe(t, data, testenv.LLVMTool(t, 19, "llvm-dis"))) }
	before := show()
	for _, f := range Read(data) {
		assert.Equal(t, f.Name == "spare", f.LetGo(), f.Name)
	}
	require.Contains(t, before, "define weak ")
	assert.Equal(t, strings.Replace(before, "define weak ", "define linkonce ", 1), show())
}

func TestAnUnknownInstructionGivesNoGraph(t *testing.T) {
	data := compile(t, 19, "void f(int i) { void *to[] = {&&a, &&b}; goto *to[i]; a: b:; }", "-O0")
	assert.True(t, Defines(data, "f"))
	assert.Nil(t, Read(data))
}

func TestDamagedBitcodeIsSurvived(t *testing.T) {
	data, random := compile(t, 19, source, "-O0"), rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		damaged := bytes.Clone(data)
		damaged[random.IntN(len(data))] ^= 1 << random.IntN(8)
		assert.NotPanics(t, func() { Read(damaged) })
		assert.Nil(t, Read(data[:random.IntN(len(data)-16)]))
	}
}
