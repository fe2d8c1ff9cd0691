package fatbin_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

func TestRefilledOffloadBinaryEqualsThePackagers(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	for major, packager := range map[int]string{19: "clang-offload-packager", 22: "llvm-offload-binary"} {
		pack := func(image []byte) []byte {
			w.write("a.bc", image)
			w.llvm(major, packager, "-o a.out --image=file=a.bc,triple=amdgcn-amd-amdhsa,arch=gfx90a:xnack-,kind=hip,feature=-xnack")
			return w.read("a.out")
		}
		blank := pack([]byte("BC\xc0\xdestand-in"))
		for _, length := range []int{0, 1, 4, 1003} {
			image := []byte("BC\xc0\xde" + strings.Repeat("x", length))
			filled, err := fatbin.RefillOffloads(blank, func(fatbin.Offload) ([]byte, error) { return image, nil })
			require.NoError(t, err)
			assert.Equal(t, pack(image), filled)
		}
	}
}
