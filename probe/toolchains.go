package probe

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Overrides are the user's choices of toolchain. What is empty is searched for.
type Overrides = toolchain.Overrides

// AMD finds a toolchain that builds all of archs. The answer is remembered in
// view, and holds until a file or variable that led to it changes.
func AMD(ctx context.Context, view *files.View, overrides Overrides, archs []string) (*toolchain.AMD, error) {
	return toolchain.FindAMD(ctx, orFresh(view), overrides, archs)
}

// NVIDIA is like [AMD], for nvcc.
func NVIDIA(ctx context.Context, view *files.View, overrides Overrides, archs []string) (*toolchain.NVIDIA, error) {
	return toolchain.FindNVIDIA(ctx, orFresh(view), overrides, archs)
}
