package pch

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func TestPrefixEndsAtAnythingButTheToolchainsHeaders(t *testing.T) {
	root := t.TempDir()
	for name, content := range map[string]string{
		"include/guarded.h": "// text\n#ifndef GUARDED_H\n#define GUARDED_H\n#include <vector>\n#endif\n",
		"include/code.h":    "#pragma once\n#include <map>\nint x;\n#include <set>\n",
		"include/default.h": "#ifndef SOME_OPTION\n#define SOME_OPTION\n#endif\n#include <map>\n",
		"include/else.h":    "#ifndef ELSE_H\n#define ELSE_H\n#include <map>\n#else\n#endif\n",
		"include/loop.h":    "#include <loop.h>\n",
		"include/list":      "",
	} {
		require.NoError(t, files.WriteAtomic(filepath.Join(root, name), []byte(content), 0o666))
	}
	for _, c := range []struct {
		source string
		flags  []string
		want   []string
	}{
		{"#include <hip/hip_runtime.h>\n#include \"cmath\"\n#include <cmath>\n", nil, []string{hipRuntime, "cmath"}},
		{"#include <guarded.h>\n#include <guarded.h>\n#include <code.h>\n#include <array>\n", nil, []string{"vector", "map"}},
		{"#include <guarded.h>\n", []string{"-DGUARDED_H"}, nil},
		{"#include <array>\n", []string{"-include", "guarded.h"}, []string{"vector", "array"}},
		{"#include <array>\n#define X\n#include <map>\n", nil, []string{"array"}},
		{"#pragma pack(1)\n#include <map>\n", nil, nil},
		{"#if 1\n#include <map>\n#endif\n", nil, nil},
		{"#include <cassert>\n#include <map>\n", nil, nil},
		{"#include <rocprim/rocprim.hpp>\n#include <map>\n", nil, nil},
		{"#include <list>\n#include <map>\n", nil, nil},
		{"#include <default.h>\n", nil, nil},
		{"#include <else.h>\n", nil, nil},
		{"#include <loop.h>\n", nil, nil},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(root, "a.hip"), []byte(c.source), 0o666))
		store, err := cache.Open(cache.Options{Dir: t.TempDir()})
		require.NoError(t, err)
		_, err = runner.Do(t.Context(), runner.Options{Root: root, Cache: store, Files: files.Open("")}, func(_ context.Context, r *runner.Runner) error {
			source := Source{Args: append([]string{"clang++", "-Iinclude"}, c.flags...), Path: "a.hip"}
			assert.Equal(t, c.want, NewPlanner(r, nil, Costs{}).prefixOf(source).Headers, c.source)
			return nil
		})
		require.NoError(t, err)
	}
}

func TestOnlyRunsThatPayArePrecompiled(t *testing.T) {
	common, rare := []string{hipRuntime, "vector"}, []string{hipRuntime, "map", "set"}
	tree := newTree(Costs{Load: 5, BuildPercent: 140}, true)
	tree.add(common)
	tree.decide(0)
	_, built := tree.longestBuilt(common)
	assert.False(t, built, "one source alone")

	tree = newTree(Costs{Load: 5, BuildPercent: 140}, true)
	for range 40 {
		tree.add(common)
	}
	for _, headers := range [][]string{rare, {hipRuntime}, {hipRuntime}} {
		tree.add(headers)
	}
	tree.decide(0)
	for want, headers := range map[int][]string{2: common, 1: rare} {
		length, built := tree.longestBuilt(headers)
		assert.True(t, built)
		assert.Equal(t, want, length)
	}
}

func TestGuardCountsOnlyAsAWholeWord(t *testing.T) {
	assert.True(t, hasWord([]byte("_MATH_H\n#if MATH_H"), "MATH_H"))
	assert.False(t, hasWord([]byte("_MATH_H MATH_H2"), "MATH_H"))
}
