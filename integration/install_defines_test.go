package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestAnInstalledPackageKeepsEveryDefine(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "macros"
gpus = "mi210"

[target.api]
kind = "headers"
public-defines = ['OPEN="["', "SHARED", "LIBS", "ADD(a,b)=((a)+(b))", 'TEXT="#1; $<x> \\ @a@"', 'DIR="${build}"', "EMPTY=", "OFF"]
public-flags = ["-D", "APART=2"]

[target.own]
kind = "executable"
sources = ["user/show.c"]
deps = ["api"]
-- user/CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(user C)
find_package(macros REQUIRED)
add_executable(show show.c)
target_link_libraries(show macros::api)
-- user/show.c --
#include <stdio.h>
int main(void) { printf("%s %d %s %s", OPEN, ADD(SHARED + LIBS, OFF + APART EMPTY), TEXT, DIR); }
`, testenv.SharedCache())
	p.MustRun("install", "--prefix", "a prefix")
	cmake := testenv.Tool(t, "cmake")
	p.MustExec(cmake, "-S", "user", "-B", "tree", "-DCMAKE_PREFIX_PATH="+p.Path("a prefix"))
	p.MustExec(cmake, "--build", "tree")
	want := `[ 5 #1; $<x> \ @a@ ` + p.Path("build")
	assert.Equal(t, want, p.MustExec(p.Path("a prefix/bin/own")).Stdout)
	assert.Equal(t, want, p.MustExec(p.Path("tree/show")).Stdout)
}
