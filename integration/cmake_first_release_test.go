package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestCMakeKeepsTheDefinesOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	testenv.AMD(t, 19)
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "old"
gpus = ["gfx942"]
[cmake]
options = ["OWN=new", "BOTH=manifest"]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(old NONE)
file(WRITE ${CMAKE_SOURCE_DIR}/seen "${OWN}|${BOTH}|${TEXT}|${ARCHS}")
-- .hipbuild-cmake/hipbuild-setup.cmake --
-- .hipbuild-cmake/amd.cmake --
set(_HIPBUILD_ARCHS "gfx90a" CACHE INTERNAL "")
function(_hipbuild_offer_options)
  _hipbuild_offer(ARCHS STRING "gfx90a")
  _hipbuild_offer(TEXT STRING "a \"b")
  _hipbuild_offer(BOTH STRING "typed")
  _hipbuild_offer(BOTH STRING "manifest")
  _hipbuild_offer(OWN STRING "old")
endfunction()
`)
	assert.Contains(t, p.MustRun("build").Stderr, "-U TEXT")
	assert.NotContains(t, p.MustRun("build").Stderr, "-U TEXT")
	assert.Equal(t, `new|typed|a "b|gfx942`, p.Read("seen"))
}
