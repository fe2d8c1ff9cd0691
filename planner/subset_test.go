package planner_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/planner"
)

func TestATargetCanNameSomeOfTheGPUs(t *testing.T) {
	app := target("app", "executable", `when.amd.deps = ["mfma"]`)
	r := request(t, app+target("mfma", "static", `gpus = ["mi210"]`))
	amd := plan(t, r, gpu.AMD)
	assert.Equal(t, []string{"gfx90a:xnack-"}, amd["mfma"].Settings[planner.HIP].Archs)
	assert.Len(t, amd["app"].Link.Archs, 2)
	assert.NotContains(t, plan(t, r, gpu.NVIDIA), "mfma")

	_, err := planner.New(request(t, app+target("mfma", "static", `gpus = ["mi210"]`, "rdc = true")))
	assert.ErrorContains(t, err, "for every arch")
	_, err = planner.New(request(t, app+target("mfma", "static", `gpus = ["gfx942"]`)))
	assert.ErrorContains(t, err, "none of this build's archs")
}
