package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// kokkosHeaders unpacks Debian's Kokkos, which is configured for OpenMP, and configures it for HIP or CUDA.
func (b *bench) kokkosHeaders(backEnd string) string {
	root := filepath.Join(b.newFolder(), "kokkos")
	must(exec.Command("scripts/unpack-debs.sh", root, "sid", "libkokkos-dev"))
	dir := filepath.Join(root, "usr/include/kokkos")
	setup, macros := "HIP", []string{"ENABLE_HIP", "ARCH_AMD_GPU", "ARCH_AMD_GFX90A"}
	if backEnd == "CUDA" {
		setup, macros = "Cuda", []string{"ENABLE_CUDA", "ENABLE_CUDA_LAMBDA", "ARCH_AMPERE", "ARCH_AMPERE80", "ARCH_NVIDIA_GPU 80"}
	}
	for name, change := range map[string][2]string{
		"KokkosCore_config.h":                  {"ENABLE_OPENMP\n", "ENABLE_SERIAL\n#define KOKKOS_" + strings.Join(macros, "\n#define KOKKOS_") + "\n"},
		"KokkosCore_Config_DeclareBackend.hpp": {"OPENMP.hpp>", "SERIAL.hpp>\n#include <decl/Kokkos_Declare_" + backEnd + ".hpp>"},
		"KokkosCore_Config_FwdBackend.hpp":     {"OPENMP.hpp>", "SERIAL.hpp>\n#include <fwd/Kokkos_Fwd_" + backEnd + ".hpp>"},
		"KokkosCore_Config_SetupBackend.hpp":   {"#endif", "#include <setup/Kokkos_Setup_" + setup + ".hpp>\n#endif"},
		"desul/atomics/Config.hpp":             {"/* #undef DESUL_ATOMICS_ENABLE_" + backEnd + " */", "#define DESUL_ATOMICS_ENABLE_" + backEnd},
	} {
		text := read(filepath.Join(dir, name))
		if !strings.Contains(text, change[0]) {
			check(fmt.Errorf("this Kokkos has no %q in %s", change[0], name))
		}
		check(os.WriteFile(filepath.Join(dir, name), []byte(strings.Replace(text, change[0], change[1], 1)), 0o666))
	}
	return dir
}

const kokkosHeader = `#pragma once
#include <Kokkos_Core.hpp>

using Field = Kokkos::View<double *>;
`

// kokkosSource has NUMBER replaced.
const kokkosSource = `#include "field.h"

double relaxNUMBER(Field next, Field now) {
  const int n = int(now.extent(0));
  Kokkos::parallel_for("relaxNUMBER", n - 2, KOKKOS_LAMBDA(int i) {
    next(i + 1) = (now(i) + NUMBER * now(i + 1) + now(i + 2)) / (NUMBER + 2);
  });
  double change = 0;
  Kokkos::parallel_reduce("changeNUMBER", n, KOKKOS_LAMBDA(int i, double &sum) {
    sum += Kokkos::abs(next(i) - now(i));
  }, change);
  return change;
}
`

// kokkosProject is an archive, as Debian has no Kokkos library for HIP to link with.
func kokkosProject(headers string, sources int) project {
	p := newProject("amd", "HIP",
		fmt.Sprintf("std = 'c++20'\n[target.relax]\nkind = 'static'\nsources = ['src/*.hip']\nflags = ['-isystem', '%s']\n", headers),
		fmt.Sprintf("set(CMAKE_HIP_STANDARD 20)\nfile(GLOB sources src/*.hip)\nadd_library(relax STATIC ${sources})\ntarget_include_directories(relax SYSTEM PRIVATE \"%s\")\n", headers))
	p.gpus = []string{"gfx90a", "gfx942"}
	p.header, p.edited = "src/field.h", "src/relax1.hip"
	p.files[p.header] = kokkosHeader
	for i := range sources {
		p.files[fmt.Sprintf("src/relax%d.hip", i)] = strings.ReplaceAll(kokkosSource, "NUMBER", fmt.Sprint(i))
	}
	return p
}
