package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// leanHIP stands in for HIP's headers, under -nogpuinc, in tests that are not
// about them: a pass then takes a twentieth of the time.
const leanHIP = `
-- lean.h --
#pragma once
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, struct ihipStream_t * = 0);
extern "C" int printf(const char *, ...);
`

const leanFlags = `gpu-flags = ["-nogpuinc"]` + "\n"

const amdApp = "build/release/amd/bin/app"

func onBothClangs(t *testing.T, test func(t *testing.T, clang testenv.Option)) {
	for _, major := range []int{19, 22} {
		t.Run(fmt.Sprint("clang", major), func(t *testing.T) {
			t.Parallel()
			test(t, testenv.Clang(major))
		})
	}
}

// assertStockCode builds split and through the unsplit driver, and compares each named output's machine code.
func assertStockCode(t *testing.T, p *testenv.Project, outputs ...string) testenv.Report {
	t.Helper()
	split := p.Build()
	assert.Zero(t, split.Counts.WholeDriver, split.Stderr)
	stock := p.Build("--stock", "--build-dir", "stock")
	require.NotZero(t, stock.Counts.WholeDriver)
	require.Empty(t, stock.Ran("front-end", "back-end", "precompile"))
	for _, output := range outputs {
		assert.Equal(t, testenv.MachineCode(t, p.Path("stock/release/amd", output)), testenv.MachineCode(t, p.Path("build/release/amd", output)), output)
	}
	return split
}

// whatRan lists "subject arch" of the actions of these kinds that ran, sorted and each once.
func whatRan(r testenv.Report, kinds ...string) []string {
	ran := []string{}
	for _, action := range r.Ran(kinds...) {
		ran = append(ran, action.Subject+" "+action.Arch)
	}
	return slices.Compact(slices.Sorted(slices.Values(ran)))
}

// outputDigests hashes every file in a folder of outputs.
func outputDigests(t *testing.T, dir string) map[string]string {
	digests := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		digests[path[len(dir):]] = cache.Sum(data).String()
		return err
	}))
	require.NotEmpty(t, digests)
	return digests
}
