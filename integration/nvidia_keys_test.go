package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const nvidiaKeys = nvidiaOneKernel + `includes = ["early", "late"]
gpu-flags = ["--options-file", "nvcc.opts"]
[toolchain.nvidia]
host-compiler = "./cxx"
-- cxx --
#!/bin/sh
exec g++ -DWRAPPER=1 $WRAPPER_FLAGS "$@"
-- nvcc.opts --
-DOPTION=1
-- early/README --
-- late/device.h --
#define DEVICE 1001
-- late/host.h --
#define HOST 1
-- blob.txt --
old
-- one.hip --
#include <stdio.h>
#ifdef __CUDA_ARCH__
#include <device.h>
#define HOST 0
#else
#include <host.h>
#define DEVICE 0
#endif
#ifndef VARIABLE
#define VARIABLE 1
#endif
asm(".pushsection .rodata\nblob: .incbin \"blob.txt\"\n.byte 0\n.popsection");
extern "C" const char blob[];
__global__ void one(int *x) { *x = DEVICE; }
int main() { printf("%d %d %d %d %.3s", HOST, OPTION, WRAPPER, VARIABLE, blob); }
`

func TestNVIDIAHitsDoNotSurviveAChangedInput(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaKeys, testenv.SharedCache())
	prints := func(want, cause string) testenv.Report {
		t.Helper()
		report := p.Build()
		assert.Zero(t, report.Counts.WholeDriver, cause)
		assert.Equal(t, want, p.MustExec(nvidiaOutput(p, "bin/one")).Stdout, cause)
		return report
	}
	kernel := func() string { return fmt.Sprint(testenv.Disassembly(t, nvidiaOutput(p, "bin/one"))) }
	prints("1 1 1 1 old", "at first")

	p.Write("late/device.h", "#define DEVICE 0x1002\n")
	for _, action := range prints("1 1 1 1 old", "a header of the device pass").Ran("preprocess") {
		assert.Equal(t, "sm_80", action.Arch, "the host pass does not read it")
	}
	assert.Contains(t, kernel(), "0x1002")

	p.Write("early/device.h", "#define DEVICE 0x1003\n")
	p.Build()
	assert.Contains(t, kernel(), "0x1003", "a new header shadows the old one")

	p.Write("late/host.h", "#define HOST 2\n")
	assert.Empty(t, nvidiaDeviceWork(prints("2 1 1 1 old", "a header of the host pass")))

	p.Write("blob.txt", "new")
	prints("2 1 1 1 new", ".incbin")

	p.Write("nvcc.opts", "-DOPTION=2")
	prints("2 2 1 1 new", "an options file")

	p.Replace("cxx", "WRAPPER=1", "WRAPPER=2")
	prints("2 2 2 1 new", "the host compiler")

	for i, variable := range []string{"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "WRAPPER_FLAGS"} {
		p.Env = []string{fmt.Sprintf("%s=-DVARIABLE=%d", variable, i+2)}
		prints(fmt.Sprintf("2 2 2 %d new", i+2), variable)
	}
}

func TestNVIDIAStockBuildsFollowTheHeadersOfEveryPass(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaKeys, testenv.SharedCache())
	p.Build("--stock")
	p.Write("late/device.h", "#define DEVICE 0x1002\n")
	p.Build("--stock")
	assert.Contains(t, fmt.Sprint(testenv.Disassembly(t, nvidiaOutput(p, "bin/one"))), "0x1002")
	p.Write("late/host.h", "#define HOST 2\n")
	p.Build("--stock")
	assert.Equal(t, "2 1 1 1 old", p.MustExec(nvidiaOutput(p, "bin/one")).Stdout)
}
