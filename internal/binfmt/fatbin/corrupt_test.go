package fatbin_test

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// seeds returns small files that between them reach every reader.
func seeds(t testing.TB) map[string][]byte {
	w := newWorkshop(t)
	all := map[string][]byte{
		"bundle":     w.clang(19, "--cuda-device-only"),
		"compressed": w.clang(22, "--cuda-device-only --offload-compress"),
		"spir-v":     w.clang(22, "--cuda-device-only --offload-arch=amdgcnspirv -use-spirv-backend -Xarch_amdgcnspirv -fvisibility=default"),
		"bitcode":    w.clang(19, "-fgpu-rdc --offload-new-driver -flto"),
		"legacy":     w.clang(19, "-fgpu-rdc --no-offload-new-driver"),
		"offload":    w.clang(22, "-fgpu-rdc --offload-new-driver -fPIC"),
	}
	all["zlib"] = compressed(t, 1, 0, all["bundle"])
	all["kpack"] = kpackSeed(t, all["bundle"])
	w.run("ar", "rc out.a out.o")
	w.llvm(22, "clang++", "out.o -shared --hip-link -fgpu-rdc --offload-new-driver --offload-arch=gfx1030 -nogpulib -no-hip-rt -fuse-ld=lld -o out.so")
	w.cuda(12, "nvcc", "-fatbin kernels.cu -gencode arch=compute_80,code=[sm_80,compute_80]")
	all["archive"], all["linked"], all["fatbin"] = w.read("out.a"), w.read("out.so"), w.read("kernels.fatbin")
	return all
}

func kpackSeed(t testing.TB, bundle []byte) []byte {
	bundles, err := fatbin.ParseBundles(bundle)
	require.NoError(t, err)
	entry := bundles[0].Entries[1]
	frame := zstd.EncodeTo(nil, entry.Data)
	data := binary.LittleEndian.AppendUint64([]byte("KPAK\x01\x00\x00\x00"), uint64(24+len(frame)))
	data = append(binary.LittleEndian.AppendUint32(append(data, 1, 0, 0, 0), uint32(len(frame))), frame...)
	data, err = msgp.AppendIntf(data, map[string]any{
		"compression_scheme": "zstd-per-kernel", "zstd_offset": 16, "zstd_size": 8 + len(frame), "gfx_arches": []any{entry.Target()},
		"toc": map[string]any{"lib#0": map[string]any{entry.Target(): map[string]any{"original_size": len(entry.Data)}}},
	})
	require.NoError(t, err)
	return data
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// readWithin reads data, which may fail, and requires that to take at most limit bytes.
func readWithin(t testing.TB, data []byte, limit uint64) error {
	before := allocated()
	_, err := fatbin.Read(data, nil)
	require.Less(t, allocated()-before, limit)
	return err
}

func TestDamageGivesAnErrorAndNoLargeAllocation(t *testing.T) {
	const limit, mutations = 8 << 20, 2000
	for name, seed := range seeds(t) {
		t.Run(name, func(t *testing.T) {
			require.NotEmpty(t, mustRead(t, seed).Modules)
			// Bitcode ends in a table that nothing needs, and a shorter archive may be a valid one.
			for size := 0; size < len(seed) && name != "bitcode" && name != "archive"; size += 61 {
				require.Error(t, readWithin(t, seed[:size], limit), "cut to %d bytes", size)
			}
			require.Error(t, readWithin(t, seed[:len(seed)/2], limit))

			random, failures := rand.New(rand.NewPCG(1, 2)), 0
			for i := range mutations {
				damaged := slices.Clone(seed)
				// Every other one hits the first headers.
				at := random.IntN(min(len(seed)-8, []int{256, len(seed)}[i%2]))
				value := []uint64{0, 1 << 31, 1<<32 - 1, 1 << 40, 1<<63 - 1, 1<<64 - 1, random.Uint64()}[random.IntN(7)]
				copy(damaged[at:], binary.LittleEndian.AppendUint64(nil, value)[:1<<random.IntN(4)])
				if readWithin(t, damaged, limit) != nil {
					failures++
				}
			}
			assert.Positive(t, failures)
		})
	}
}

func TestOpenRefusesWhatIsNoBinary(t *testing.T) {
	w := newWorkshop(t)
	w.write("empty", nil)
	require.NoError(t, syscall.Mkfifo(w.path("pipe"), 0o600))
	for name, want := range map[string]string{
		"empty": "not a program", "kernels.cu": "not a program", "pipe": "not a regular file", ".": "not a regular file", "none": "no such file",
	} {
		_, err := fatbin.Open(w.path(name))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, w.path(name))
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) { _ = readWithin(t, data, 512<<20) })
}
