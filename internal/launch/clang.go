package launch

import (
	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/internal/toolchain"
)

func newClang(l *launcher, r *runner.Runner, _ *toolchain.AMD) compiler { return newGCC(l, r) }
