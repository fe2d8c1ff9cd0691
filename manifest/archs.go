package manifest

import "github.com/hipbuild/hipbuild/gpu"

// Archs lists the archs that the target has a `when` table for.
func (t *Target) Archs() []gpu.Target {
	var archs []gpu.Target
	for _, c := range t.clauses {
		if c.arch != nil {
			archs = append(archs, *c.arch)
		}
	}
	return archs
}
