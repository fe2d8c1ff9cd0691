package nvcc

import "github.com/hipbuild/hipbuild/internal/compiler/toolchain"

// A quirk is a way in which releases of CUDA differ.
type quirk int

const (
	hasRandomSeed quirk = iota
	hasCompressMode
	loweredCodeIsKnown
)

// quirkRange returns the releases that have a quirk, as 100*major + minor. Both ends count.
func quirkRange(q quirk) (from, to int) {
	const latest = 1 << 30
	switch q {
	case hasRandomSeed:
		// Without --frandom-seed, the module ID of a source with no external
		// definition holds a process ID, so its object differs from run to run.
		return 1209, latest
	case hasCompressMode:
		// Earlier releases compress machine code only through fatbinary's own flag.
		return 1208, latest
	case loweredCodeIsKnown:
		// The reuse in cicc.go rests on what cicc writes besides its result, which
		// NVIDIA does not document. Extend this after the tests pass on a new release.
		return 1209, 1300
	}
	return 0, 0
}

func has(tc *toolchain.NVIDIA, q quirk) bool {
	from, to := quirkRange(q)
	release := 100*tc.Major + tc.Minor
	return from <= release && release <= to
}
