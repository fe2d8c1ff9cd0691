package planner_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// request loads a project of these tables, in a folder that holds a source of each language.
func request(t *testing.T, tables string) planner.Request {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"k.hip", "h.cpp", "c.c", "gen.sh", "vendor/libold.a", "vendor/libnew.so.1"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	path := filepath.Join(dir, manifest.FileName)
	require.NoError(t, os.WriteFile(path, []byte("[project]\nname = \"p\"\n"+tables), 0o666))
	project, err := manifest.Load(path, manifest.Options{})
	require.NoError(t, err)
	profile, err := project.Profile("")
	require.NoError(t, err)
	return planner.Request{
		Project: project, Profile: profile, BuildDir: filepath.Join(project.Dir, "build"),
		Archs: map[gpu.Vendor][]string{gpu.AMD: {"gfx908", "gfx90a:xnack-"}, gpu.NVIDIA: {"sm_80"}},
	}
}

func target(name, kind string, keys ...string) string {
	if kind != "headers" && !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "sources") }) {
		keys = append(keys, `sources = ["k.hip"]`)
	}
	return fmt.Sprintf("[target.%s]\nkind = %q\n%s\n", name, kind, strings.Join(keys, "\n"))
}

func plan(t *testing.T, r planner.Request, vendor gpu.Vendor) map[string]*planner.Target {
	t.Helper()
	p, err := planner.New(r)
	require.NoError(t, err)
	targets := map[string]*planner.Target{}
	for _, target := range p.Targets {
		if target.Vendor == vendor {
			targets[target.Name] = target
		}
	}
	return targets
}

func libraries(t *planner.Target) (names []string) {
	for _, library := range t.Libraries {
		names = append(names, library.Target+library.Path)
	}
	return names
}

func TestOnlyPublicSettingsReachDependents(t *testing.T) {
	app := plan(t, request(t,
		target("base", "headers", `public-includes = ["base"]`, `public-defines = ["LEVEL=1"]`, `public-flags = ["-Wall"]`)+
			target("lib", "static", `deps = ["base"]`, `public-includes = ["api"]`, `includes = ["private"]`, `defines = ["PRIVATE"]`, `flags = ["-Wshadow"]`)+
			target("app", "executable", `deps = ["lib"]`, `includes = ["own"]`, `defines = ["OWN"]`, `flags = ["-Wno-all"]`),
	), gpu.AMD)["app"].Settings[planner.HIP]

	assert.Equal(t, []string{"own", "api", "base"}, app.Includes)
	assert.Equal(t, []string{"NDEBUG", "LEVEL=1", "OWN"}, app.Defines)
	assert.Equal(t, []string{"-Wall", "-Wno-all"}, app.Flags)
}

func TestEachLanguageGetsItsOwnFlags(t *testing.T) {
	r := request(t, target("app", "executable", `sources = ["k.hip", "h.cpp", "c.c"]`, `c-std = "c99"`,
		`flags = ["-all"]`, `gpu-flags = ["-gpu"]`, `c-flags = ["-c99"]`, `host-flags = ["-host"]`, `link-flags = ["-link"]`))
	r.Flags = planner.EnvironmentFlags{CPP: []string{"-CPP"}, C: []string{"-C"}, CXX: []string{"-CXX"}, HIP: []string{"-HIP"}, LD: []string{"-LD"}}
	r.Profile.Flags = []string{"-fsanitize=undefined"}
	app := plan(t, r, gpu.AMD)["app"]

	assert.Equal(t, []string{"-CPP", "-C", "-fsanitize=undefined", "-all", "-c99"}, app.Settings[planner.C].Flags)
	assert.Equal(t, []string{"-CPP", "-CXX", "-fsanitize=undefined", "-all"}, app.Settings[planner.CXX].Flags)
	assert.Equal(t, []string{"-CPP", "-HIP", "-fsanitize=undefined", "-all", "-gpu"}, app.Settings[planner.HIP].Flags)
	assert.Equal(t, []string{"-host"}, app.Settings[planner.HIP].HostFlags)
	assert.Equal(t, "c99", app.Settings[planner.C].Std)
	assert.Equal(t, "c++17", app.Settings[planner.CXX].Std)
	assert.Equal(t, []string{"-fsanitize=undefined", "-LD", "-link"}, app.Link.Flags)
}

func TestWhenTablesReachTheirVendorAndArchAlone(t *testing.T) {
	r := request(t, target("app", "executable")+`
[target.app.when.nvidia]
defines = ["GREEN"]
[target.app.when.gfx90a]
device-defines = ["MFMA"]`)
	amd, nvidia := plan(t, r, gpu.AMD)["app"].Settings[planner.HIP], plan(t, r, gpu.NVIDIA)["app"].Settings[planner.HIP]

	assert.Equal(t, map[string][]string{"gfx90a:xnack-": {"MFMA"}}, amd.ArchDefines)
	assert.NotContains(t, amd.Defines, "GREEN")
	assert.Contains(t, nvidia.Defines, "GREEN")
	assert.Empty(t, nvidia.ArchDefines)
}

func TestRDCTravelsWithAnArchiveToCxxOnlyUsers(t *testing.T) {
	targets := plan(t, request(t,
		target("plain", "static")+
			target("kernels", "static", `rdc = true`, `lto = true`, `deps = ["plain"]`)+
			target("middle", "static", `deps = ["kernels"]`)+
			target("app", "executable", `sources = ["h.cpp"]`, `deps = ["middle"]`),
	), gpu.AMD)

	assert.True(t, targets["middle"].Settings[planner.HIP].RDC)
	assert.True(t, targets["app"].Link.RDC && targets["app"].Link.DeviceLTO && targets["app"].Link.HostLTO)
	assert.False(t, targets["plain"].Link.RDC || targets["plain"].Link.DeviceLTO, "LTO is never switched on unasked")
	assert.True(t, targets["plain"].Settings[planner.HIP].PIC)
}

func TestDeviceCodeEndsInASharedOrSealedLibrary(t *testing.T) {
	for kind, key := range map[string]string{"shared": "", "static": "sealed = true"} {
		targets := plan(t, request(t,
			target("util", "static", `libs = ["m"]`)+
				target("kernels", "static", `rdc = true`)+
				target("solver", kind, key, `deps = ["kernels", "util"]`)+
				target("app", "executable", `deps = ["solver"]`),
		), gpu.AMD)

		assert.True(t, targets["solver"].Link.RDC, kind)
		assert.Equal(t, []string{"kernels", "util"}, libraries(targets["solver"]), kind)
		assert.False(t, targets["app"].Link.RDC, kind)
		assert.Equal(t, []string{"solver", "util"}, libraries(targets["app"]), kind)
		assert.Equal(t, []string{"m"}, targets["app"].Link.Libs, kind)
	}
}

func TestTheLegacyDriverReachesAllRDCCodeOfALinkWhicheverTargetIsBuilt(t *testing.T) {
	r := request(t,
		target("kokkos", "headers", `rdc = true`, `offload-driver = "legacy"`, `libs = ["vendor/libold.a"]`)+
			target("kernels", "static", `rdc = true`, `lto = true`)+
			target("app", "executable", `deps = ["kernels", "kokkos"]`)+
			target("other", "executable", `rdc = true`))
	all := plan(t, r, gpu.AMD)
	assert.True(t, all["app"].Link.Legacy && all["kernels"].Link.Legacy)
	assert.False(t, all["kernels"].Settings[planner.HIP].HostLTO)
	assert.False(t, all["other"].Link.Legacy)
	assert.Equal(t, []string{"kernels", "vendor/libold.a"}, libraries(all["app"]))

	r.Targets = []string{"kernels"}
	assert.Equal(t, map[string]*planner.Target{"kernels": all["kernels"]}, plan(t, r, gpu.AMD))
}

func TestEachArchiveComesOnceAndBeforeWhatItNeeds(t *testing.T) {
	graphs := rapid.SliceOfN(rapid.SliceOfN(rapid.Bool(), 8, 8), 8, 8)
	for seed := range 20 {
		edges := graphs.Example(seed)
		var tables string
		for from := range edges {
			var deps []string
			for to := from + 1; to < len(edges); to++ {
				if edges[from][to] || from == 0 {
					deps = append(deps, fmt.Sprintf(`"t%d"`, to))
				}
			}
			slices.Reverse(deps)
			kind := map[bool]string{true: "executable", false: "static"}[from == 0]
			tables += target(fmt.Sprint("t", from), kind, "deps = ["+strings.Join(deps, ",")+"]")
		}
		order := libraries(plan(t, request(t, tables), gpu.AMD)["t0"])
		require.Len(t, order, len(edges)-1)
		for from := 1; from < len(edges); from++ {
			for to := from + 1; to < len(edges); to++ {
				if edges[from][to] {
					require.Less(t, slices.Index(order, fmt.Sprint("t", from)), slices.Index(order, fmt.Sprint("t", to)), tables)
				}
			}
		}
	}
}

func TestLibsKeepTheirOrderAndRepeats(t *testing.T) {
	link := plan(t, request(t,
		target("lib", "static", `libs = ["m"]`)+
			target("app", "executable", `deps = ["lib"]`, `libs = ["m", "ping", "pong", "ping", "vendor/libold.a"]`),
	), gpu.NVIDIA)["app"].Link

	assert.Equal(t, []string{"ping", "pong", "ping", "m"}, link.Libs)
	assert.Equal(t, []string{"vendor/libold.a"}, link.Flags, "the names before it may need it")
}

func TestRunPathsMoveWithTheProject(t *testing.T) {
	app := plan(t, request(t,
		target("own", "shared")+
			target("app", "executable", `deps = ["own"]`, `libs = ["vendor/libnew.so.1"]`, `lib-dirs = ["/opt/x/lib", "/opt/cuda/lib64/stubs"]`),
	), gpu.AMD)["app"]

	assert.Equal(t, []string{"$ORIGIN/../lib", "$ORIGIN/../../../../vendor", "/opt/x/lib"}, app.Link.RunPaths)
}

func TestPackagesReachDependents(t *testing.T) {
	r := request(t, target("comm", "static", `packages = ["mpi", "mkl"]`)+target("app", "executable", `deps = ["comm"]`))
	r.Package = func(name string) (planner.Package, error) {
		return map[string]planner.Package{
			"mpi": {CompileFlags: strings.Fields("-I/mpi/include -D MPI -pthread"), LinkFlags: strings.Fields("-L/mpi/lib -lmpi")},
			"mkl": {LinkFlags: strings.Fields("-Wl,--start-group -la -lb -Wl,--end-group")},
		}[name], nil
	}
	app := plan(t, r, gpu.NVIDIA)["app"]

	assert.Contains(t, app.Settings[planner.HIP].SystemIncludes, "/mpi/include")
	assert.Contains(t, app.Settings[planner.HIP].Defines, "MPI")
	assert.Equal(t, []string{"-pthread"}, app.Settings[planner.HIP].HostFlags)
	assert.Equal(t, []string{"mpi"}, app.Link.Libs)
	assert.Equal(t, []string{"/mpi/lib"}, app.Link.RunPaths)
	assert.Equal(t, strings.Fields("-Wl,--start-group -la -lb -Wl,--end-group"), app.Link.Flags)
}

func TestAPlanIsTheSameInAnotherFolder(t *testing.T) {
	tables := "[generate.g]\ncommand = [\"sh\", \"gen.sh\"]\noutputs = [\"${build}/g.h\"]\n" +
		target("own", "shared", `includes = ["${build}"]`, `deps = ["g"]`) +
		target("app", "executable", `deps = ["own"]`, `lib-dirs = ["vendor"]`)
	signature := func(tables string) string {
		p, err := planner.New(request(t, tables))
		require.NoError(t, err)
		assert.Equal(t, []string{"gen.sh"}, p.Generators[0].Inputs, "a script is an input unasked")
		assert.Equal(t, []string{"g"}, p.Targets[len(p.Targets)-1].Generators, "a library's headers may include generated ones")
		s, err := p.Signature()
		require.NoError(t, err)
		return s
	}
	first := signature(tables)
	assert.Equal(t, first, signature(tables))
	assert.NotEqual(t, first, signature(tables+`defines = ["X"]`))
}

func TestBadRequestsAreUsageErrors(t *testing.T) {
	for _, c := range []struct{ tables, target, want string }{
		{target("solver", "executable"), "sovler", `did you mean "solver"?`},
		{target("a", "executable") + target("b", "executable", `output = "tools/a"`), "a", `"a" and "b" both write release/bin/a`},
		{target("app", "executable", `vendors = ["nvidia"]`), "app", "only for nvidia"},
		{target("app", "executable", `libs = ["vendor/libgone.a"]`), "", `hipbuild.toml:5:9: library "vendor/libgone.a" does not exist`},
		{target("app", "executable", `packages = ["nope"]`), "", `package "nope": not found`},
		{"[generate.a]\ncommand = [\"cp\", \"b.h\", \"a.h\"]\noutputs = [\"a.h\"]\n[generate.b]\ncommand = [\"cp\", \"a.h\", \"b.h\"]\noutputs = [\"b.h\"]\n" +
			target("app", "executable", `deps = ["a"]`), "", "dependency cycle: a -> b -> a"},
	} {
		r := request(t, c.tables)
		r.Targets = strings.Fields(c.target)
		r.Package = func(string) (planner.Package, error) { return planner.Package{}, errors.New("not found") }
		delete(r.Archs, gpu.NVIDIA)
		_, err := planner.New(r)
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, 2, diag.Status(err), c.want)
	}
}
