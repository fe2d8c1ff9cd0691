package bazel

import (
	"io"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/bazelbuild/buildtools/build"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// exported gathers the project in the folder "p" of a tree, for compilers that need not exist.
func exported(t *testing.T, gpus, targets string, tree map[string]string) (*exporter, error) {
	t.Helper()
	t.Setenv("HIPBUILD_CACHE_DIR", t.TempDir())
	t.Chdir(t.TempDir())
	tree["p/hipbuild.toml"] = "[project]\nname = \"p\"\n" + targets
	for name, text := range tree {
		require.NoError(t, files.WriteAtomic(name, []byte(text), 0o666))
	}
	t.Chdir("p")
	w, err := workspace.Open(t.Context(), workspace.Options{GPUs: []string{gpus}, Stderr: io.Discard, Log: hclog.NewNullLogger()})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	w.AMD = &toolchain.AMD{Compiler: "/llvm/clang++", BinDir: "/llvm", Major: 22}
	w.NVIDIA = &toolchain.NVIDIA{Compiler: "/cuda/nvcc", HostCompiler: "/bin/g++", Major: 12, Minor: 9}
	plan, err := w.Plan(t.Context(), nil)
	require.NoError(t, err)
	return gather(t.Context(), w, plan)
}

// ruleOf reads a rule back from the text of the BUILD file.
func ruleOf(t *testing.T, e *exporter, name string) *build.Rule {
	t.Helper()
	file, err := build.ParseBuild(buildFileName, e.file.format())
	require.NoError(t, err)
	rule := file.RuleNamed(name)
	require.NotNil(t, rule, name)
	return rule
}

const library = "[target.k]\nkind = \"static\"\nsources = [\"k.hip\"]\n"

func TestHeadersOfEveryBranchAreInputs(t *testing.T) {
	e, err := exported(t, "gfx90a", library+`includes = ["inc"]`+"\n"+`flags = ["-include", "forced.h"]`, map[string]string{
		"p/k.hip": "#if 0\n#include <a.h>\n#endif\n// #include <unused.h>\n", "p/inc/a.h": `#include "b.h"`, "p/inc/b.h": "", "p/inc/unused.h": "", "p/forced.h": "",
	})
	require.NoError(t, err)
	objects := ruleOf(t, e, "amd/k/hip")
	assert.Equal(t, []string{"project/forced.h", "project/inc/a.h", "project/inc/b.h"}, objects.AttrStrings("hdrs"))
	assert.Subset(t, objects.AttrStrings("command"), []string{"-Iproject/inc", "project/forced.h", "@SOURCE@", "@OUTPUT@"})
}

func TestFilesAboveTheProjectWidenTheMirror(t *testing.T) {
	e, err := exported(t, "gfx90a", library, map[string]string{"p/k.hip": `#include "../common/a.h"`, "common/a.h": ""})
	require.NoError(t, err)
	assert.Equal(t, []string{"project/common/a.h", "project/p/k.hip"}, slices.Sorted(maps.Keys(e.links)))
}

func TestEachArchGetsItsOwnFlags(t *testing.T) {
	e, err := exported(t, "gfx90a,gfx942,sm_80,compute_80", library, map[string]string{"p/k.hip": ""})
	require.NoError(t, err)
	amd := ruleOf(t, e, "amd/k/hip")
	assert.NotContains(t, build.FormatString(amd.Attr("command")), "--offload-arch")
	assert.Regexp(t, `(?s)"gfx90a": \["--offload-arch=gfx90a"\].*"gfx942": \["--offload-arch=gfx942"\]`, build.FormatString(amd.Attr("archs")))
	assert.Equal(t, "{\n    \"compute_80\": [],\n}", build.FormatString(ruleOf(t, e, "nvidia/k/hip").Attr("archs")), "the two share a pass")
}

func TestATargetsGPUsNarrowItsRules(t *testing.T) {
	const program = "[target.app]\nkind = \"executable\"\nsources = [\"app.hip\"]\ndeps = [\"k\"]\n"
	e, err := exported(t, "gfx90a,gfx1030,sm_80,sm_90", library+`gpus = ["mi210", "h100"]`+"\n"+program, map[string]string{"p/k.hip": "", "p/app.hip": ""})
	require.NoError(t, err)
	for rule, want := range map[string][]string{
		"amd/k/hip": {"gfx90a"}, "amd/app/hip": {"gfx1030", "gfx90a"}, "nvidia/k/hip": {"compute_90"}, "nvidia/app/hip": {"compute_80", "compute_90"},
	} {
		var archs []string
		for _, entry := range ruleOf(t, e, rule).Attr("archs").(*build.DictExpr).List {
			archs = append(archs, entry.Key.(*build.StringExpr).Value)
		}
		assert.ElementsMatch(t, want, archs, rule)
	}
	assert.NotContains(t, build.FormatString(ruleOf(t, e, "nvidia/k/hip").Attr("command")), "_80")
}

func TestTextThatLooksLikeAMarkStaysText(t *testing.T) {
	e, err := exported(t, "gfx90a", library+`defines = ["WHERE=@BIN@/@OUTPUT@"]`, map[string]string{"p/k.hip": ""})
	require.NoError(t, err)
	assert.Contains(t, ruleOf(t, e, "amd/k/hip").AttrStrings("command"), "-DWHERE=@AT@BIN@AT@/@AT@OUTPUT@AT@")
}

func TestALinkDependsOnTheFilesThatItNames(t *testing.T) {
	e, err := exported(t, "gfx90a", library+`
[target.t]
kind = "executable"
sources = ["main.c"]
deps = ["k"]
link-flags = ["-Wl,--version-script=api.map", "-L", "lib", "-lold"]
`, map[string]string{"p/k.hip": "", "p/main.c": "", "p/api.map": "", "p/lib/libold.a": ""})
	require.NoError(t, err)
	link := ruleOf(t, e, "amd/t")
	assert.ElementsMatch(t, []string{":amd/k", "project/api.map", "project/lib/libold.a"}, link.AttrStrings("deps"))
	assert.Subset(t, link.AttrStrings("command"), []string{"@OBJECTS@", "-Wl,--version-script=project/api.map", "project/lib"})
}

func TestAFileThatBazelCannotNameIsRefused(t *testing.T) {
	_, err := exported(t, "gfx90a", library, map[string]string{"p/k.hip": `#include "BUILD"`, "p/BUILD": ""})
	assert.ErrorContains(t, err, `"BUILD" cannot be a file of a Bazel workspace`)
	assert.NoDirExists(t, "build/bazel")
}

func TestSourcesAreLinkedIntoTheWorkspace(t *testing.T) {
	e, err := exported(t, "gfx90a", library, map[string]string{"p/k.hip": "int k;"})
	require.NoError(t, err)
	dir := e.Abs("out")
	for range 2 {
		require.NoError(t, e.write(dir))
	}
	target, err := os.Readlink(dir + "/project/k.hip")
	require.NoError(t, err)
	assert.Equal(t, "../../k.hip", target, "so that the two can move together")
}
