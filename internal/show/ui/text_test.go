package ui

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestStepsAreShownWhereTheyMeanSomething(t *testing.T) {
	source := runner.Label{Vendor: "amd", Subject: "a.hip"}
	for want, label := range map[string]runner.Label{
		"back-end a.hip (gfx90a)":         source.With(runner.BackEnd, "gfx90a", ""),
		"back-end a.hip (gfx90a), link-0": source.With(runner.BackEnd, "gfx90a", "link-0"),
		"bundle a.hip (amd)":              source.With(runner.Bundle, "", "0"),
		"bundle a.hip (amd), object":      source.With(runner.Bundle, "", "object"),
		"precompile a.hip (amd host)":     source.With(runner.Precompile, "", "0f3a9c1b77de"),
	} {
		assert.Equal(t, want, Describe(label))
	}
}
