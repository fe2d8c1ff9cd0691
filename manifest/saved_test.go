package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/hipbuild/hipbuild/gpu"
)

// meaning is all that a build takes from a project.
func meaning(t *testing.T, p *Project) string {
	selection, err := gpu.Resolve(p.GPUs, p.Devices, nil, nil)
	require.NoError(t, err)
	p.GPUs = nil
	all := []any{p, selection}
	for _, target := range p.Targets {
		sources, err := p.Sources(target, "amd", "build")
		require.NoError(t, err)
		all = append(all, sources, mustLists(t, p, target.Name, "amd"))
	}
	data, err := json.MarshalIndent(all, "", " ")
	require.NoError(t, err)
	return string(data)
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	dir, clean := sampleTree(t), sample(t)
	want := meaning(t, mustLoad(t, dir, clean))
	with := func(from, to string) string {
		require.Contains(t, clean, from)
		return strings.ReplaceAll(clean, from, to)
	}
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(with("\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	const gpus, forces = `["mi210", "a100", "lab-apu"]`, `"src/forces/**/*.hip", "src/tables.cpp"`
	for name, text := range map[string]string{
		"byte-order mark":      "\ufeff" + clean,
		"CRLF":                 with("\n", "\r\n"),
		"CR":                   with("\n", "\r"),
		"UTF-16LE":             encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":             encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"Latin-1 in a comment": encoded(charmap.Windows1252),
		"no-break spaces":      with(" = ", "\u00a0=\u00a0"),
		"product spellings":    with(gpus, `["MI-210", "NVIDIA A100", "lab-apu"]`),
		"GPUs in one string":   with(gpus, `"AMD Instinct MI210;a100, lab-apu"`),
		"one source":           with(`["src/gemm.hip"]`, `"src/gemm.hip"`),
		"flags in one string":  with(`["-Wall", "-Wextra"]`, `"-Wall -Wextra"`),
		"deps in one string":   with(`["forces", "version"]`, `"forces, version"`),
		"libs as flags":        with(`["m", "dl"]`, `"-lm -ldl"`),
		"defines as flags":     with(`"CUTOFF`, `"-DCUTOFF`),
		"underscores":          with("public-includes", "public_includes"),
		"capitals":             with(`kind = "code-object"`, `Kind = "Code_Object"`),
		"number in quotes":     with("nodes = 4", `nodes = "4"`),
		"bare standard":        with(`"c++20"`, "20"),
		"backslashes":          with(forces, `"src\forces\**\*.hip", ".\src\tables.cpp"`),
		"doubled backslashes":  with(forces, `"src\\forces\\**\\*.hip", 'src\tables.cpp'`),
		"trailing backslash":   with(`["include"]`, `["include\"]`),
		"backslash in build":   with(`"${build}/gen/*.cpp"`, `"${build}\gen\*.cpp"`),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, meaning(t, mustLoad(t, dir, text))) })
	}
}

func TestOtherEncodingsAreToldToUseUTF8(t *testing.T) {
	for _, e := range []encoding.Encoding{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)} {
		data, err := e.NewEncoder().Bytes([]byte(app))
		require.NoError(t, err)
		_, err = parse(FileName, data, Options{})
		assert.ErrorContains(t, err, "save it as UTF-8")
	}
}

func TestEscapesStillWorkOutsidePaths(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app+`defines = ["NAME=\"a # b\"", 'TAB="\t"']
test-args = ["""two
lines""", "caf\u00e9"]`)
	lists := mustLists(t, p, "app", "amd")
	assert.Equal(t, []string{`NAME="a # b"`, `TAB="\t"`}, lists.Defines)
	assert.Equal(t, []string{"two\nlines", "café"}, lists.TestArgs)
}
