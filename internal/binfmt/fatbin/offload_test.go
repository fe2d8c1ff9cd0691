package fatbin_test

import (
	"os"
	"slices"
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

// LLVM 23's llvm-offload-binary wrote the two samples, from the same flags and other images.
func TestOffloadBinariesOfVersion2(t *testing.T) {
	read := func(name string) ([]byte, []fatbin.Offload) {
		data, err := os.ReadFile("testdata/llvm23-" + name + ".offload")
		require.NoError(t, err)
		images, err := fatbin.OffloadImages(data)
		require.NoError(t, err)
		require.Len(t, images, 2)
		return data, images
	}
	first, images := read("first")
	second, others := read("second")
	assert.Equal(t, []string{"gfx1100", "gfx90a:xnack+"}, []string{images[0].Arch, images[1].Arch})
	assert.Equal(t, "BC\xc0\xdebbb", string(images[1].Data))

	filled, err := fatbin.RefillOffloads(first, func(o fatbin.Offload) ([]byte, error) {
		return others[slices.IndexFunc(others, func(other fatbin.Offload) bool { return other.Arch == o.Arch })].Data, nil
	})
	require.NoError(t, err)
	assert.Equal(t, second, filled)

	alone, err := fatbin.OffloadImages(images[1].Alone())
	require.NoError(t, err)
	require.Len(t, alone, 1)
	assert.Equal(t, images[1].Data, alone[0].Data)
	assert.Contains(t, string(images[1].Alone()), "+xnack")
	assert.NotContains(t, string(images[1].Alone()), "gfx1100")

	for at := range first {
		for _, value := range []byte{0, 1, 0x7f, 0xff} {
			damaged := slices.Clone(first)
			damaged[at] = value
			assert.NotPanics(t, func() {
				_, _ = fatbin.RefillOffloads(damaged, func(o fatbin.Offload) ([]byte, error) { return o.Alone(), nil })
			})
		}
		if _, err := fatbin.OffloadImages(first[:at]); at >= 4 {
			assert.ErrorIs(t, err, fatbin.ErrCorrupt, at)
		}
	}
}
