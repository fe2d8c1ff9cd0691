package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// firstError asks a manifest for everything that a build would.
func firstError(dir, text string) error {
	p, err := loadText(dir, text)
	if err != nil {
		return err
	}
	for _, target := range p.Targets {
		for vendor, arch := range map[string]string{"amd": "gfx90a", "nvidia": "sm_80"} {
			if _, err := p.Sources(target, vendor, "build"); err != nil {
				return err
			}
			if _, err := target.ForArch(arch); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestErrorShowsLineCaretAndSuggestion(t *testing.T) {
	dir := sampleTree(t)
	t.Chdir(dir)
	err := firstError(dir, "# md\n[project]\nname = \"md\"\ngpus = [\"mi120\", \"a100\"]\n"+app)
	assert.EqualError(t, err, `hipbuild.toml:4:9: unknown GPU "mi120"
  gpus = ["mi120", "a100"]
          ^^^^^^^ did you mean "mi210" (gfx90a)?`)
}

func TestBadManifests(t *testing.T) {
	const lib = "[target.lib]\nkind = \"static\"\nsources = [\"src/tables.cpp\"]\n"
	const gen = "[generate.g]\ncommand = [\"x\"]\n"
	dir := sampleTree(t)
	for _, c := range []struct{ text, at, message, hint string }{
		{"", "1:1", "names nothing to build", "[target.NAME]"},
		{"format = 2\nnovelty = 1", "1:10", "format 2", "update hipbuild"},
		{app + `sorces = []`, "4:1", `unknown key "sorces" in [target.app]`, `"sources"`},
		{app + `version = "1.0"`, "4:1", `unknown key "version"`, "belongs under [project]"},
		{app + `ldflags = []`, "4:1", "unknown key", `"link-flags"`},
		{"[targets.app]", "1:2", `unknown key "targets"`, `"target"`},
		{"[target]\nkind = \"static\"", "2:1", "lacks a name", "[target.NAME]"},
		{"[[target]]\nname = \"a\"", "1:3", "an array of tables", "[target.NAME]"},
		{"[target.app]\nkind = \"statik\"", "2:8", `unknown kind "statik"`, `"static"`},
		{"[target.app]\nsources = []", "1:9", `has no "kind"`, "executable, static"},
		{"[target.app]\nkind = \"static\"", "1:9", "has no sources", "add sources"},
		{"[target.app]\nkind = executable", "2:8", "not valid TOML", "needs quotes"},
		{"[target.app]\nkind = “static”", "2:8", "not valid TOML", "typographic"},
		{"[target.\"../x\"]\nkind = \"headers\"", "1:9", "cannot name a target", "letters"},
		{app + `rdc = "true"`, "4:7", "takes true or false", "without quotes"},
		{app + `lto = "thin"`, "4:7", "unknown lto", `lto-mode = "thin"`},
		{app + `std = "c+17"`, "4:7", `cannot be "c+17"`, "c++17"},
		{app + `sealed = true`, "4:1", "only for targets", `"static"`},
		{app + `vendors = ["amd", "nvdia"]`, "4:19", "unknown vendor", `"nvidia"`},
		{app + `output = "../../x"`, "4:10", "must be a file below", "bin/name"},
		{app + "includes = [\n\t\"é\", 3,\n]", "5:7", "takes strings, not 3", "quotes"},
		{app + "public_includes = []\npublic-includes = []", "5:1", "another spelling", "keep one"},
		{app + `includes = "include src"`, "4:12", "one path or several", "write a list"},
		{app + `includes = ['C:\rocm\include']`, "4:13", "Windows drive", "relative"},
		{app + `includes = ["caf\u00e9"]`, "4:17", "could be a character", "the character itself"},
		{app + "includes = [\"caf\xe9\"]", "4:17", "not UTF-8", "save the file as UTF-8"},
		{app + `defines = "A=1 B=2"`, "4:11", "one macro or several", "write a list"},
		{app + `defines = ["A = 1"]`, "4:12", "does not define a macro", "no space"},
		{app + `flags = ["-O2 -g"]`, "4:10", "as one argument", "its own"},
		{app + `flags = ["-Isrc\new"]`, "4:10", "control character", "backslash"},
		{app + `flags = ["${CUDA}"]`, "4:10", "unknown reference", "${env:CUDA}"},
		{app + `flags = ["${env:CUDA}"]`, "4:10", "CUDA is not set", "module"},
		{app + `flags = ["${option:x}"]`, "4:10", `unknown option "x"`, "none is declared"},
		{app + `when.nvdia.flags = []`, "4:6", "no vendor or arch", `"nvidia"`},
		{app + `when.mi210.device-flags = []`, "4:6", "no vendor or arch", "write gfx90a"},
		{app + `when.gfx90a.defines = []`, "4:13", "unknown key", `"device-defines"`},
		{app + `when.sm_80.device-flags = ["-G"]`, "4:12", "AMD only", "gpu-flags"},
		{app + `device-flags = ["-g"]`, "4:1", "AMD only", "when.amd"},
		{"options.n = 1\n" + app + `when.option.n.flags = []`, "5:13", "not true or false", "${option:n}"},
		{app + "when.amd.deps = [\"lbi\"]\n" + lib, "4:18", `unknown target or generator "lbi"`, `"lib"`},
		{app + "deps = [\"lib\"]\n" + lib + `deps = ["app"]`, "8:9", "dependency cycle: app -> lib -> app", "remove one"},
		{app + "deps = [\"lib\"]\n" + lib + `vendors = ["amd"]`, "4:9", "not built for nvidia", "when.amd"},
		{app + lib + `output = "bin/app"`, "7:10", `"app" and "lib" both write bin/app`, "another output"},
		{app + lib + `output = "bin"`, "7:10", "needs a folder", "another output"},
		{app + `when.amd.sources = ["src/*.cu"]`, "4:21", `"src/*.cu" matches nothing`, `"src/*.hip"`},
		{app + `when.amd.sources = ["scr/Gemm.hip"]`, "4:21", "no such file", `"src/gemm.hip"`},
		{app + `when.amd.sources = ["lj.hip"]`, "4:21", "no such file", `"src/forces/lj.hip"`},
		{app + `when.amd.sources = ["src"]`, "4:21", "is a folder", "src/**/*.hip"},
		{app + `when.amd.sources = ["CMakeLists.txt"]`, "4:21", "not a source", "libs"},
		{app + `when.amd.sources = ["src/[a.hip"]`, "4:21", "not closed", ""},
		{app + `exclude = ["src/mian.hip"]`, "4:12", "no such file", `"src/main.hip"`},
		{app + `exclude = ["src"]`, "3:11", "is left to compile", "exclude"},
		{app + gen + `outputs = ["../x.h"]`, "6:12", "must be a file in the project", "${build}"},
		{app + gen + `outputs = ["src/main.hip"]`, "3:12", "does not depend on", `add "g" to deps`},
		{app + "[generate.g]\noutputs = \"a.h\"\ncommand = \"git describe > a.h\"", "6:11", "without a shell", `"sh", "-c"`},
		{app + "deps = [\"g\"]\n[generate.g]\noutputs = \"a.h\"\ncommand = [\"${target:app}\"]", "7:12", "cycle: app -> g -> app", ""},
		{app + "[profile.a]\ninherits = \"b\"\n[profile.b]\ninherits = \"a\"", "7:12", "cycle: a -> b -> a", ""},
		{app + "[profile.a]\ninherits = \"relase\"", "5:12", "unknown profile", `"release"`},
		{app + "[device.d]\narch = \"gfx942\"\nchiplets = 0", "6:12", "above zero", ""},
		{app + "[slurm]\nnodes = \"1,000\"", "5:9", "whole number", "digits"},
		{app + "[cache]\nmax-size = \"big\"", "5:12", "not a size", "20G"},
		{app + "[cmake]", "4:2", "cannot have both", "remove"},
		{"[cmake]\nsource = \"src\"", "2:10", "no CMakeLists.txt", "source"},
		{"[cmake]\noptions = [\"-GNinja\"]", "2:12", "does not set a cache variable", "-DNAME=VALUE"},
	} {
		err := firstError(dir, c.text)
		var e *tomldoc.Error
		if assert.ErrorAs(t, err, &e, c.text) {
			assert.Equal(t, c.at, fmt.Sprintf("%d:%d", e.Line, e.Column), "%v", err)
			assert.Contains(t, e.Message, c.message)
			assert.Contains(t, e.Hint, c.hint, "%v", err)
			assert.Equal(t, 2, diag.Status(err))
		}
	}
}

func TestLaterStagesCanPointAtAnItem(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app+"libs = [\"m\"]\nwhen.amd.libs = [\"dl\", \"${env:MPI}/libmpi.so\"]")
	err := p.Target("app").At.Key("libs").Item("/opt/my mpi/libmpi.so").Errorf("", "missing")
	assert.ErrorContains(t, err, "hipbuild.toml:5:24: missing")
}

func TestErrorsHideCredentialsAndControlCharacters(t *testing.T) {
	err := firstError(sampleTree(t), "[cache]\nremot = \"https://ci:hunter2@example.org\" # \x1b[2J")
	require.ErrorContains(t, err, "https://**********@example.org")
	assert.NotContains(t, err.Error(), "\x1b")
}

func TestLimits(t *testing.T) {
	numbered := func(format string, n int) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, format, i)
		}
		return b.String()
	}
	dir := sampleTree(t)
	for _, c := range []struct{ text, want string }{
		{strings.Repeat("#", tomldoc.MaxSize+1), "limit of 4 MiB"},
		{"a = " + strings.Repeat("[", 1<<20), "limit of 32 levels"},
		{"a = " + strings.Repeat("{a=", 1<<20), "limit of 32 levels"},
		{strings.Repeat("a.", 1<<20) + "a = 1", "limit of 32 levels"},
		{"a = [" + strings.Repeat("1,", tomldoc.MaxValues) + "]", "limit of 200000 keys and values"},
		{`a = "` + strings.Repeat("x", tomldoc.MaxString) + `"`, "limit of 64 KiB"},
		{numbered("target.t%d.kind = \"headers\"\n", maxTargets+1), "limit of 10000 targets"},
		{app + `includes = ["$${build}"]`, "can only start a path"},
		{app + `when.amd.sources = ["` + strings.Repeat("{a,b}", 40) + `"]`, "at most 8"},
	} {
		err := firstError(dir, c.text)
		require.ErrorContains(t, err, c.want)
		assert.Less(t, len(err.Error()), 1000)
	}
}

func TestDamagedManifestLoadsOrGivesAPosition(t *testing.T) {
	dir, clean := sampleTree(t), sample(t)
	pieces := []string{"", `"`, "'", `"""`, "[", "]", "{", "}", "=", ".", ",", "\n", `\`, "#", "${", "é", "\xff", "0", "[]", " "}
	rapid.Check(t, func(t *rapid.T) {
		text := clean
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			end := min(at+rapid.IntRange(0, 12).Draw(t, "length"), len(text))
			text = text[:at] + rapid.SampledFrom(pieces).Draw(t, "piece") + text[end:]
		}
		if err := firstError(dir, text); err != nil {
			require.Regexp(t, `hipbuild.toml:\d+:\d+: `, err.Error())
			require.Equal(t, 2, diag.Status(err))
		}
	})
}
