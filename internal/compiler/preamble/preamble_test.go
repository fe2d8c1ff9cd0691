package preamble

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func choose(t *testing.T, texts map[string]string, varying ...string) *Preamble {
	dir := t.TempDir()
	abs := func(path string) string { return filepath.Join(dir, path) }
	for name, text := range texts {
		require.NoError(t, files.WriteAtomic(abs(name), []byte(text), 0o666))
	}
	return NewFinder(files.Open(""), abs).Choose("src/a.hip", Search{Project: []string{"include"}, Others: []string{"system"}}, varying...)
}

func textOf(p *Preamble) (text string) {
	for _, step := range p.Steps {
		text += step.Text
	}
	return text
}

func TestALoneSourceGivesAllThatCanBeMoved(t *testing.T) {
	for source, want := range map[string]string{
		"/* Licence\n */ // more\n# include <a> // why\nint x;\n#include <b>\n": "#include <a>\n",
		"\xef\xbb\xbf#define A \\\r\n 1\r\n#include <a>\r\n":                    "#define A  1\n#include <a>\n",
		"#ifdef A\n#include <a>\n#else\n#include <b>\n#endif\n":                 "#ifdef A\n#include <a>\n#else \n#include <b>\n#endif \n",
		"#include <a>\n#ifdef A\n#include <b>\nint x;\n#endif\n":                "#include <a>\n",
		"#include <a>\n#pragma pack(1)\n#include <b>\n":                         "#include <a>\n",
		"#include <a>\n#include NAME\n":                                         "#include <a>\n",
		"#include <a>\n#if __LINE__ > 1\n#include <b>\n#endif\n":                "#include <a>\n",
		"#include <a>\n// joined \\\n#include <b>\n":                            "#include <a>\n",
		"#include <a>\n/* warns /* */\n#include <b>\n":                          "#include <a>\n",
		"#define RAW R\"(\n#include <a>\n)\"\n":                                 "",
		"/* never closed\n#include <a>\n":                                       "",
	} {
		assert.Equal(t, want, textOf(choose(t, map[string]string{"src/a.hip": source})), source)
	}
}

func TestSourcesShareWhatTheirOwnHeadersStartWith(t *testing.T) {
	p := choose(t, map[string]string{
		"src/a.hip":        "// Licence\n#include \"a.h\"\n#include <map>\n",
		"src/a.h":          "#ifndef A_H\n#define A_H\n#include <common.h> // all\nint a();\n#endif\n",
		"src/b.hip":        "#include <common.h>\nint b;\n",
		"src/c.hip":        "#include <other>\n",
		"include/common.h": "#pragma once\n#include <vector>\nint common();\n",
	})
	assert.Equal(t, []Step{{Dir: "src", Text: "#include <common.h>\n", IncludedFrom: []Place{{"src/a.hip", 2}}, File: "src/a.h", Lines: []int{3}}}, p.Steps)
	require.Len(t, p.Open, 2)
	assert.Equal(t, p.Open[0].Text, p.Open[0].Rest)
	assert.Equal(t, "#ifndef A_H\n#define A_H\n#                         \nint a();\n#endif\n", string(p.Open[1].Rest))
	assert.Equal(t, "A_H", p.Open[1].Guard)
}

func TestAFurtherSnapshotIsOnlyForMuchMoreText(t *testing.T) {
	texts := map[string]string{
		"src/config.h": "#pragma once\n#define SIZE 1\n", "src/small.h": "#pragma once\nint small;\n",
		"src/a.hip": "#include <Heavy.hpp>\n#include \"small.h\"\n", "src/b.hip": "#include <Heavy.hpp>\n#include \"small.h\"\n", "src/c.hip": "#include <Heavy.hpp>\n",
	}
	assert.Equal(t, "#include <Heavy.hpp>\n", textOf(choose(t, texts)))

	texts["src/a.hip"] = "#include \"config.h\"\n#include <Heavy.hpp>\n"
	texts["src/b.hip"], texts["src/c.hip"] = texts["src/a.hip"], "#include \"config.h\"\n"
	assert.Equal(t, texts["src/a.hip"], textOf(choose(t, texts)))
}

func TestAHeaderThatIsIncludedAgainIsNoStep(t *testing.T) {
	p := choose(t, map[string]string{
		"src/config.h": "#ifndef CONFIG_H\n#define CONFIG_H\n#endif\n",
		"src/a.hip":    "#include \"config.h\"\n#include \"a.h\"\n",
		"src/a.h":      "#pragma once\n#include \"config.h\"\n#include <Heavy.hpp>\nint a;\n",
		"src/b.hip":    "#include \"config.h\"\n#include <Heavy.hpp>\n",
	})
	assert.Equal(t, "#include \"config.h\"\n#include <Heavy.hpp>\n", textOf(p))
	assert.Equal(t, "#pragma once\n#include \"config.h\"\n#                   \nint a;\n", string(p.Open[1].Rest))
	assert.Equal(t, []string{"CONFIG_H"}, p.Repeated)
}

func TestAHeaderWithoutAGuardGivesUpOnlyWhatIsReadOnceAnyway(t *testing.T) {
	texts := map[string]string{
		"src/a.hip":    "#include \"a.h\"\n",
		"src/a.h":      "#include \"common.h\"\n#include <cassert>\n",
		"src/b.hip":    "#include \"common.h\"\n#include <cassert>\n",
		"src/common.h": "#ifndef COMMON_H\n#define COMMON_H\n#endif\n",
	}
	p := choose(t, texts)
	assert.Equal(t, "#include \"common.h\"\n", textOf(p))
	assert.Nil(t, p.Open[1].Rest)
	assert.Equal(t, []string{"COMMON_H"}, p.Open[1].Defined)

	texts["src/common.h"] = "int again;\n"
	assert.Empty(t, choose(t, texts).Steps)
}

func TestAHeaderThatTwoFoldersHaveIsNotEntered(t *testing.T) {
	texts := map[string]string{"src/a.hip": "#include <a.h>\n", "src/b.hip": "#include <vector>\n", "include/a.h": "#pragma once\n#include <vector>\n"}
	assert.Equal(t, "#include <vector>\n", textOf(choose(t, texts)))
	texts["system/a.h"] = ""
	assert.Empty(t, choose(t, texts).Steps)
}

func TestVariantsShareTheLibrariesBeforeTheirOwnHeaders(t *testing.T) {
	texts := map[string]string{"src/a.hip": "#include <vector>\n#include \"tile.h\"\n", "src/tile.h": "int tile[TILE];\n"}
	assert.Equal(t, "#include <vector>\n", textOf(choose(t, texts, "TILE")))
}
