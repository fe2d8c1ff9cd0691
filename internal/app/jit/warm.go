package jit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// Combinations lists every choice among the listed values, with those of fixed in their place.
func (c *Code) Combinations(fixed tune.Params) ([]tune.Params, error) {
	if err := c.Defaults.Admit(fixed); err != nil {
		return nil, diag.Usage(err)
	}
	recipe, err := c.Recipe()
	if err != nil {
		return nil, err
	}
	declared := slices.Clone(recipe.Params)
	for i, param := range declared {
		if value, ok := fixed[param.Name]; ok {
			declared[i].Values = []string{value}
		}
	}
	return tune.Combinations(declared)
}

// Warm fills the library with a device's default and tuned variants, and with
// all combinations of the listed values if asked. It returns those that are there.
func (m *Maker) Warm(ctx context.Context, c *Code, request Request, all bool) ([]Variant, error) {
	if request.Device.ComputeUnits == 0 {
		m.Warn(fmt.Sprintf("the compute units of %s are not known, so programs will not find these variants; give them with --compute-units", request.Device))
	}
	choices := []tune.Params{c.Defaults}
	for _, w := range c.Tuned {
		if w.Fits(request.Device) {
			choices = append(choices, w.Params)
		}
	}
	if all {
		combinations, err := c.Combinations(nil)
		if err != nil {
			return nil, err
		}
		choices = append(choices, combinations...)
	}
	variants, errs := m.ObtainAll(ctx, c, request, distinct(choices))
	return slices.DeleteFunc(variants, func(v Variant) bool { return v.Path == "" }), errors.Join(errs...)
}

func distinct(choices []tune.Params) []tune.Params {
	var kept []tune.Params
	for _, params := range choices {
		if !slices.ContainsFunc(kept, func(other tune.Params) bool { return maps.Equal(other, params) }) {
			kept = append(kept, params)
		}
	}
	return kept
}
