package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestTextThatLooksLikeAPlaceholderStaysText(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "plain"
gpus = ["gfx90a"]
[generate.words]
command = ["sh", "-c", 'echo "\"$1\"" >"$2"', "-", "$${target:app} $${build}", "${build}/words.h"]
outputs = ["${build}/words.h"]
[target.app]
kind = "executable"
sources = ["main.c"]
includes = ["${build}"]
deps = ["words"]
defines = ['TEXT="$${build} ${env:LIKE}"']
-- main.c --
int printf(const char *, ...);
int main(void) {
  printf("%s %s", TEXT,
#include "words.h"
  );
}
`, testenv.SharedCache(), testenv.Env("LIKE=${build}"))
	p.Build()
	assert.Equal(t, "${build} ${build} ${target:app} ${build}", p.MustExec(p.Path(amdApp)).Stdout)
}
