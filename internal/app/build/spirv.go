package build

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/archmacros"
	"github.com/hipbuild/hipbuild/planner"
)

// warnOfArchMacros looks through the project's own GPU sources and headers, if they are built for SPIR-V.
func (e *execution) warnOfArchMacros(p *product) {
	settings := p.Settings[planner.HIP]
	if settings == nil || !slices.Contains(settings.Archs, gpu.SPIRV) {
		return
	}
	var sources, dirs []string
	for _, c := range p.compiles {
		if c.Language == planner.HIP {
			sources = append(sources, e.Abs(c.Source))
		}
	}
	for _, dir := range settings.Includes {
		if !filepath.IsAbs(dir) {
			dirs = append(dirs, e.Abs(dir))
		}
	}
	for _, warning := range archmacros.Warnings(e.r.Files(), sources, dirs) {
		e.r.Warn(strings.TrimPrefix(warning, e.Project.Dir+"/"))
	}
}
