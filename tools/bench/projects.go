package main

import (
	"fmt"
	"strings"
)

// project has a manifest and a CMakeLists.txt that describe the same build.
type project struct {
	files  map[string]string
	vendor string
	gpus   []string
	rdc    bool
	edited string // holds hostConstant, or a kernel
	header string // that most sources include

	// Of a CMake project that is on disk.
	dir     string
	options []string
	every   int // only every nth GPU source is built
}

const hostConstant = "4096"

func amdArchs() []string { return []string{"gfx90a", "gfx942", "gfx1100"} }

func newProject(vendor, language, manifest, cmake string) project {
	p := project{vendor: vendor, gpus: amdArchs(), files: map[string]string{
		"hipbuild.toml": "[project]\nname = 'bench'\n" + manifest,
		"CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(bench LANGUAGES " + language + ")\n" +
			"set(CMAKE_HIP_STANDARD 17)\nset(CMAKE_HIP_EXTENSIONS OFF)\n" + cmake,
	}}
	if vendor == "nvidia" {
		p.gpus = []string{"sm_80", "sm_90"}
	}
	return p
}

const commonHeader = `#pragma once
#include <hip/hip_runtime.h>
#include <cmath>
#include <vector>

struct Particle { float x, y, z, charge; };

__device__ inline float distance2(const Particle &a, const Particle &b) {
  float dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
  return dx * dx + dy * dy + dz * dz + 1e-6f;
}
__device__ float damping0(float r);
`

// modestSource has NUMBER replaced. It calls a device function of the first source, so it needs RDC.
const modestSource = `#include "common.h"

__device__ float dampingNUMBER(float r) { return expf(-r * (NUMBER + 1.5f)) * cosf(r); }

__global__ void energyNUMBER(const Particle *particles, float *energy, int n) {
  __shared__ Particle tile[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Particle own = particles[i % n];
  float sum = 0;
  for (int start = 0; start < n; start += 128) {
    tile[threadIdx.x] = particles[(start + threadIdx.x) % n];
    __syncthreads();
    for (int j = 0; j < 128; j++) {
      float r = sqrtf(distance2(own, tile[j]));
      sum += own.charge * tile[j].charge / r * dampingNUMBER(r);
    }
    __syncthreads();
  }
  if (i < n) energy[i] = sum + damping0(own.x);
}

float runNUMBER(const Particle *particles, float *energy) {
  std::vector<float> host(` + hostConstant + `);
  int n = int(host.size());
  energyNUMBER<<<n / 128, 128>>>(particles, energy, n);
  if (hipMemcpy(host.data(), energy, n * sizeof(float), hipMemcpyDeviceToHost) != hipSuccess) return NAN;
  float total = 0;
  for (float e : host) total += std::fabs(e);
  return total;
}
`

// modestProject is an RDC archive of small sources that share a header, and a program that calls each.
func modestProject(sources int, vendor string) project {
	p := newProject(vendor, "CXX HIP",
		"[target.kernels]\nkind = 'static'\nsources = ['src/*.hip']\nrdc = true\n"+
			"[target.app]\nkind = 'executable'\nsources = ['main.cpp']\ndeps = ['kernels']\n",
		"file(GLOB sources src/*.hip)\nadd_library(kernels STATIC ${sources})\nset_property(TARGET kernels PROPERTY POSITION_INDEPENDENT_CODE ON)\n"+
			// Else clang 19 alone drops the archive's device code, and the peers' link would do no work.
			"add_executable(app main.cpp $<TARGET_OBJECTS:kernels>)\nset_property(TARGET app PROPERTY LINKER_LANGUAGE HIP)\nadd_dependencies(app kernels)\n"+
			"target_link_options(app PRIVATE ${APP_LINK_OPTIONS})\n")
	p.rdc, p.edited = true, "src/k1.hip"
	p.files["src/common.h"] = commonHeader
	var declarations, calls strings.Builder
	for i := range sources {
		p.files[fmt.Sprintf("src/k%d.hip", i)] = strings.ReplaceAll(modestSource, "NUMBER", fmt.Sprint(i))
		fmt.Fprintf(&declarations, "float run%d(const struct Particle *, float *);\n", i)
		fmt.Fprintf(&calls, " + run%d(nullptr, nullptr)", i)
	}
	p.files["main.cpp"] = declarations.String() + "int main(int argc, char **) { return argc > 1 && 0" + calls.String() + " > 0; }\n"
	return p
}

func sortProject() project {
	p := newProject("amd", "HIP", "[target.app]\nkind = 'executable'\nsources = ['sort.hip']\n", "add_executable(app sort.hip)\n")
	p.edited = "sort.hip"
	p.gpus = []string{"gfx90a", "gfx942", "gfx908"} // Debian's rocPRIM does not compile for gfx1100
	p.files[p.edited] = `#include <hip/hip_runtime.h>
#include <cstring>
#include <rocprim/rocprim.hpp>

template <class Key> bool sort(size_t n) {
  Key *keys = nullptr;
  void *scratch = nullptr;
  size_t bytes = 0;
  return hipMalloc(&keys, 2 * n * sizeof(Key)) == hipSuccess &&
         rocprim::radix_sort_keys(scratch, bytes, keys, keys + n, n) == hipSuccess && hipMalloc(&scratch, bytes) == hipSuccess &&
         rocprim::radix_sort_keys(scratch, bytes, keys, keys + n, n) == hipSuccess;
}

int main() { return sort<int>(` + hostConstant + `) && sort<double>(1 << 20) ? 0 : 1; }
`
	return p
}

// unrolledProject is one source on which nvcc spends most of its time in the optimiser.
func unrolledProject() project {
	p := newProject("nvidia", "HIP", "[target.app]\nkind = 'executable'\nsources = ['series.hip']\n", "add_executable(app series.hip)\n")
	p.edited = "series.hip"
	p.files[p.edited] = `#include <hip/hip_runtime.h>

template <int N> __global__ void series(double *x) {
  double term = x[threadIdx.x], sum = 0;
#pragma unroll
  for (int i = 1; i <= 40; i++) sum += sin(term * (i + N)) * exp(-term / i) / (term + i);
  x[threadIdx.x] = sum;
}

int main() {
  double *x = nullptr;
  if (hipMalloc(&x, ` + hostConstant + `) != hipSuccess) return 1;
  for (auto kernel : {series<1>, series<2>, series<3>, series<4>, series<5>}) kernel<<<1, 64>>>(x);
  return hipDeviceSynchronize() != hipSuccess;
}
`
	return p
}

// wideProject is many small C sources in archives of a hundred. They are C so
// that building them once takes minutes and not hours.
func wideProject(sources int) project {
	var manifest, cmake strings.Builder
	files, libraries := map[string]string{"main.c": "int main(void) { return 0; }\n"}, []string{}
	for i := range sources {
		library := fmt.Sprint("part", i/100)
		files[fmt.Sprintf("%s/f%d.c", library, i)] = fmt.Sprintf("#include <stdio.h>\n#include \"part.h\"\nint f%d(void) { return PART + %[1]d; }\n", i)
		if i%100 == 0 {
			files[library+"/part.h"], libraries = fmt.Sprintln("#define PART", i), append(libraries, library)
			fmt.Fprintf(&manifest, "[target.%s]\nkind = 'static'\nsources = ['%[1]s/*.c']\n", library)
			fmt.Fprintf(&cmake, "file(GLOB sources %s/*.c)\nadd_library(%[1]s STATIC ${sources})\n", library)
		}
	}
	fmt.Fprintf(&manifest, "[target.app]\nkind = 'executable'\nsources = ['main.c']\ndeps = ['%s']\n", strings.Join(libraries, "', '"))
	fmt.Fprintf(&cmake, "add_executable(app main.c)\ntarget_link_libraries(app %s)\n", strings.Join(libraries, " "))
	p := newProject("amd", "C", manifest.String(), cmake.String())
	for name, content := range files {
		p.files[name] = content
	}
	p.edited = "part0/f1.c"
	return p
}
