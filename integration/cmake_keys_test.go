package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const cmakeCProject = `
-- hipbuild.toml --
[project]
name = "plain"
gpus = ["gfx90a"]
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(plain C)
add_executable(plain main.c)
-- main.c --
int main(void) { return 0; }
`

func TestAnUpToDateCMakeTreeObeysNewKeys(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, cmakeCProject)
	p.Build()
	public := strings.TrimSpace(p.MustRun("cache", "keygen", "ci-1", filepath.Join(t.TempDir(), "ci.key")).Stdout)
	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[cache]\nremote-trusted-keys = ['"+public+"']\n")
	report := p.Build()
	assert.Len(t, report.Ran("compile"), 1)
	assert.Contains(t, report.Stderr, "Linking C executable")
	assert.NotContains(t, p.Build().Stderr, "Building C object")
}
