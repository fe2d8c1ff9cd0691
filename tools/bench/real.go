package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// on runs a section in another process, on one of the set-up's systems, with a folder of sources.
// All of its builds must be on one visit, as each has snapshots of its own.
func (b *bench) on(system, section, sources string) {
	self, err := os.Executable()
	check(err)
	enter := strings.Fields(b.system)
	if b.system == "" {
		enter = []string{"scripts/enter.sh", system}
	}
	cmd := exec.Command(enter[0], slices.Concat(enter[1:], []string{self}, os.Args[1:], []string{"-only", section, "-entered", b.hipbuild + ":" + sources})...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	check(cmd.Run())
}

func (b *bench) ggmlSample() {
	if b.sources == "" {
		b.on("sid-blas", "ggml-sample", b.ggmlWork().path("ggml"))
		return
	}
	p := project{dir: b.sources, vendor: "amd", gpus: []string{"gfx90a", "gfx942"}, options: ggmlOptions, header: "include/ggml.h", every: 12}
	all := b.enter(p, withLaunch, plain, ccache)
	defer stopAll(all)
	b.row("ggml, every twelfth GPU source, two archs: cold", all, (*contender).cold, b.runs)
	b.row("The same, after a declaration is added to `ggml.h`", all, (*contender).addDeclaration, b.runs)
}

func (b *bench) kokkos() {
	if b.sources == "" {
		b.on("debian-sid", "kokkos", b.kokkosHeaders("HIP"))
		return
	}
	p := kokkosProject(b.sources, kokkosSources)
	p.gpus = p.gpus[:1]
	all := b.enter(p, withLaunch, plain, ccache)
	defer stopAll(all)
	b.row("Twelve small Kokkos sources, one arch: cold", all, (*contender).cold, b.runs)
	b.row("The same, after a declaration is added to their header", all, (*contender).addDeclaration, b.runs)
	b.row("The same, after an edit to one kernel", all, (*contender).editKernel, max(b.runs, 3))
}

func (b *bench) kokkosOnCUDA() {
	p := kokkosProject("", 8)
	p.vendor, p.gpus = "nvidia", []string{"sm_80"}
	p.files["CMakeLists.txt"] = fmt.Sprintf(`cmake_minimum_required(VERSION 3.25)
project(bench LANGUAGES CUDA)
set(CMAKE_CUDA_STANDARD 20)
file(GLOB sources src/*.hip)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
add_library(relax STATIC ${sources})
target_compile_options(relax PRIVATE --extended-lambda --expt-relaxed-constexpr)
target_include_directories(relax SYSTEM PRIVATE "%s")
`, b.kokkosHeaders("CUDA"))
	all := b.enter(p, withLaunch, plain, ccache)
	defer stopAll(all)
	b.row("Eight of those sources with nvcc, one arch: cold", all, (*contender).cold, b.runs)
}

// clang23 is where the compiler can run one source's archs side by side itself.
// It builds the toy, since it does not compile HIP 6.4's hip_fp16.h, which Kokkos and ggml include.
func (b *bench) clang23() {
	if b.sources == "" {
		check(os.Setenv("ROCM_PATH", "/opt/therock"))
		b.on("therock", "clang23", b.newFolder())
		check(os.Unsetenv("ROCM_PATH"))
		return
	}
	offloadJobs := tool{name: "--offload-jobs", flags: []string{fmt.Sprint("HIPFLAGS=--offload-jobs=", b.jobs)}}
	all := b.enter(modestProject(6, "amd"), withLaunch, plain, offloadJobs)
	defer stopAll(all)
	b.row("Six toy sources with clang 23, three archs: cold", all, (*contender).cold, b.runs)
	b.row("The same, after an edit of host code", all, (*contender).editHost, b.runs)
}

// usersProject measures a copy of a CMake project, so that nothing in its folder changes.
func (b *bench) usersProject(p project) {
	all := b.enter(p, withLaunch, plain, ccache)
	defer stopAll(all)
	b.row("Cold", all, (*contender).cold, b.runs)
	if p.header != "" {
		b.row("After a declaration is added to `"+p.header+"`", all, (*contender).addDeclaration, b.runs)
	}
}

var gpuObject = regexp.MustCompile(`(?m)^(\S+\.cu\.o): `)

// sample returns every nth object of a GPU source, or nil for all that there is to build.
func (c *contender) sample() (targets []string) {
	if c.project.every == 0 {
		return nil
	}
	objects := gpuObject.FindAllStringSubmatch(must(c.command("ninja", "-C", "build", "-t", "targets", "all")), -1)
	for i := 0; i < len(objects); i += c.project.every {
		targets = append(targets, objects[i][1])
	}
	return targets
}

func (c *contender) addDeclaration() time.Duration {
	c.edits++
	c.write(c.project.header, fmt.Sprintf("%s\nint added_declaration_%d(int);\n", read(c.dir+"/"+c.project.header), c.edits))
	return c.build(c.targets...)
}

func (c *contender) editKernel() time.Duration {
	c.edits++
	name := c.project.edited
	c.write(name, strings.Replace(c.project.files[name], "+ 2);", fmt.Sprintf("+ 2.%d);", c.edits), 1))
	return c.build()
}
