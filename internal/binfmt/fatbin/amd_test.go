package fatbin_test

import (
	"bytes"
	"compress/zlib"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

func TestEveryFormOfClangObject(t *testing.T) {
	w := newWorkshop(t)
	for _, major := range []int{19, 22} {
		for _, c := range []struct {
			flags     string
			container fatbin.Container
			format    fatbin.Format
		}{
			{"", fatbin.OffloadBundle, fatbin.CodeObject},
			{"--offload-compress", fatbin.OffloadBundle, fatbin.CodeObject},
			{"-flto", fatbin.OffloadBundle, fatbin.CodeObject},
			{"--cuda-device-only", fatbin.OffloadBundle, fatbin.CodeObject},
			{"-fgpu-rdc --no-offload-new-driver", fatbin.OffloadBundle, fatbin.Bitcode},
			{"-fgpu-rdc --no-offload-new-driver -flto", fatbin.OffloadBundle, fatbin.Bitcode},
			{"-fgpu-rdc --offload-new-driver", fatbin.OffloadBinary, fatbin.Bitcode},
			{"-fgpu-rdc --offload-new-driver -flto=thin -g", fatbin.OffloadBinary, fatbin.Bitcode},
		} {
			t.Run(fmt.Sprint(major, " ", c.flags), func(t *testing.T) {
				object := workshop{t, w.dir}.clang(major, c.flags)
				modules := mustRead(t, object).Modules
				require.Len(t, modules, 1)
				m := modules[0]
				assert.Equal(t, c.container, m.Container)
				assert.Equal(t, c.format == fatbin.Bitcode, m.Relocatable)
				if c.flags == "--offload-compress" {
					assert.Equal(t, map[int]int{19: 2, 22: 3}[major], m.Version)
				}
				require.Len(t, m.Images, 2)
				for i, target := range []string{"gfx1030", "gfx90a:xnack-"} {
					assert.Equal(t, target, m.Images[i].Target)
					assert.Equal(t, c.format, m.Images[i].Format)
					assert.Empty(t, m.Images[i].BuiltFor)
					assert.ElementsMatch(t, sampleKernels, demangled(m.Images[i].Kernels))
				}

				offloads, err := fatbin.OffloadImages(object)
				require.NoError(t, err)
				assert.Equal(t, c.container == fatbin.OffloadBinary, len(offloads) == 2)
				for _, o := range offloads {
					assert.Equal(t, "hip amdgcn-amd-amdhsa", o.Kind+" "+o.Triple)
				}
				if strings.Contains(c.flags, "rdc") {
					entries, err := fatbin.LegacyEntries(object)
					require.NoError(t, err)
					assert.Equal(t, c.container == fatbin.OffloadBundle, len(entries) == 3)
				}
			})
		}
	}
}

func TestSPIRVKernels(t *testing.T) {
	object := newWorkshop(t).clang(22, "--offload-arch=amdgcnspirv -use-spirv-backend -Xarch_amdgcnspirv -fvisibility=default")
	image := mustRead(t, object).Modules[0].Images[0]
	assert.Equal(t, "amdgcnspirv", image.Target)
	assert.Equal(t, fatbin.SPIRV, image.Format)
	assert.ElementsMatch(t, sampleKernels, demangled(image.Kernels))
}

// requireSameAsLLVM compares every image of a file with what llvm-objdump extracts.
func requireSameAsLLVM(t *testing.T, w workshop, name string) *fatbin.File {
	t.Helper()
	file, err := fatbin.Open(w.path(name))
	require.NoError(t, err)
	w.llvm(22, "llvm-objdump", "--offloading "+name)
	extracted, err := filepath.Glob(w.path(name + "*amdhsa*"))
	require.NoError(t, err)
	require.Len(t, file.Modules, 1)
	require.Len(t, file.Modules[0].Images, len(extracted))
	for _, image := range file.Modules[0].Images {
		at := slices.IndexFunc(extracted, func(path string) bool { return strings.HasSuffix(path, "-"+image.Target) })
		require.GreaterOrEqual(t, at, 0, image.Target)
		code := filepath.Base(extracted[at])
		assert.Len(t, w.read(code), image.Size)
		want := kernelsInNotes(w.llvm(22, "llvm-readelf", "--notes "+code))
		require.NotEmpty(t, want)
		symbols := w.llvm(22, "llvm-readelf", "--dyn-syms "+code)
		for i, kernel := range want {
			size := regexp.MustCompile(`(?m) (\d+) FUNC .* ` + regexp.QuoteMeta(kernel.Name) + `$`).FindStringSubmatch(symbols)
			require.NotNil(t, size, kernel.Name)
			want[i].Size, _ = strconv.Atoi(size[1])
		}
		assert.ElementsMatch(t, want, image.Kernels)

		bare := mustRead(t, w.read(code)).Modules[0]
		assert.Equal(t, fatbin.Bare, bare.Container)
		assert.Equal(t, image, bare.Images[0])
	}
	return file
}

func kernelsInNotes(notes string) (kernels []fatbin.Kernel) {
	for _, text := range strings.Split(notes, "\n  - ")[1:] {
		fields := map[string]string{}
		for _, match := range regexp.MustCompile(`(?m)^(?:    )?\.(\w+): +(\S+)$`).FindAllStringSubmatch(text, -1) {
			fields[match[1]] = match[2]
		}
		n := func(key string) uint64 { value, _ := strconv.ParseUint(fields[key], 10, 64); return value }
		if fields["name"] != "" {
			kernels = append(kernels, fatbin.Kernel{Name: fields["name"], Resources: &fatbin.Resources{
				VGPRs: n("vgpr_count"), AGPRs: n("agpr_count"), SGPRs: n("sgpr_count"), WaveSize: n("wavefront_size"),
				LDSBytes: n("group_segment_fixed_size"), ScratchBytes: n("private_segment_fixed_size"),
				VGPRSpills: n("vgpr_spill_count"), SGPRSpills: n("sgpr_spill_count"),
			}})
		}
	}
	return kernels
}

func TestResourcesAgreeWithLLVM(t *testing.T) {
	w := newWorkshop(t)
	w.write("kernels.cu", append(w.read("kernels.cu"), `
		__global__ __attribute__((amdgpu_num_vgpr(12))) void spill(volatile int *p) {
			int v[40];
			for (int i = 0; i < 40; i++) v[i] = p[i];
			for (int i = 0; i < 40; i++) p[i] = v[39 - i];
		}`...))
	w.clang(19, "-O3")
	byName := map[string]*fatbin.Resources{}
	for _, kernel := range requireSameAsLLVM(t, w, "out.o").Modules[0].Images[0].Kernels {
		byName[fatbin.Demangle(kernel.Name)] = kernel.Resources
	}
	assert.EqualValues(t, 96*4, byName["v2::scale(int*)"].LDSBytes)
	assert.GreaterOrEqual(t, byName["v2::scale(int*)"].ScratchBytes, uint64(50*4))
	assert.Positive(t, byName["spill(int volatile*)"].VGPRSpills)
}

func TestDebiansRocrandAgreesWithLLVM(t *testing.T) {
	w := newWorkshop(t)
	w.run("cp", rocrand+" lib.so")
	file := requireSameAsLLVM(t, w, "lib.so")
	assert.Equal(t, "shared library", file.Kind)
	// The library is stripped, and registers each of its kernels.
	assert.Len(t, file.Registered, len(file.Modules[0].Images[0].Kernels))
}

func TestRegisteredKernels(t *testing.T) {
	w := newWorkshop(t)
	for _, c := range []struct {
		major int
		flags string
	}{
		{19, "-fuse-ld=bfd"},
		{19, "-no-pie -flto -Wl,-O2,--gc-sections"},
		{19, "-fgpu-rdc --no-offload-new-driver"},
		{19, "-fgpu-rdc --offload-new-driver -s"},
		{22, "-fgpu-rdc --offload-new-driver -s -shared -fPIC"},
		{22, "-fgpu-rdc --offload-new-driver -s -Wl,-z,pack-relative-relocs"},
	} {
		w.llvm(c.major, "clang++", hipFlags+"--hip-link -no-hip-rt -lamdhip64 -fuse-ld=lld -o linked "+c.flags)
		file := mustRead(t, w.read("linked"))
		var registered []fatbin.Kernel
		for _, r := range file.Registered {
			registered = append(registered, fatbin.Kernel{Name: r.Name})
		}
		assert.ElementsMatch(t, sampleKernels, demangled(registered), c)
		// clang 22 links in partitions, each with a note of its own.
		for _, kernel := range file.Modules[0].Images[0].Kernels {
			assert.NotNil(t, kernel.Resources, c)
		}
	}
}

func bundleOf(id string, code []byte) []byte {
	header := binary.LittleEndian.AppendUint64([]byte("__CLANG_OFFLOAD_BUNDLE__"), 1)
	for _, n := range []int{len(header) + 24 + len(id), len(code), len(id)} {
		header = binary.LittleEndian.AppendUint64(header, uint64(n))
	}
	return slices.Concat(header, []byte(id), code)
}

// compressed writes a bundle in any version of the format; method 0 is zlib.
// The data is stored, not shrunk, so that it shows in the result.
func compressed(t testing.TB, version, method uint16, plain []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	if method == 0 {
		writer, err := zlib.NewWriterLevel(&packed, zlib.NoCompression)
		require.NoError(t, err)
		_, _ = writer.Write(plain)
		require.NoError(t, writer.Close())
	} else {
		frame, err := (&zstd.Header{SingleSegment: true, HasFCS: true, FrameContentSize: uint64(len(plain))}).AppendTo(nil)
		require.NoError(t, err)
		packed.Write(slices.Concat(frame, binary.LittleEndian.AppendUint32(nil, uint32(len(plain)<<3|1))[:3], plain))
	}
	sizes := map[uint16]any{
		1: uint32(len(plain)),
		2: []uint32{uint32(24 + packed.Len()), uint32(len(plain))},
		3: []uint64{uint64(32 + packed.Len()), uint64(len(plain))},
	}[version]
	out, hash := []byte("CCOB"), md5.Sum(plain)
	for _, field := range []any{version, method, sizes, hash[:8], packed.Bytes()} {
		out, _ = binary.Append(out, binary.LittleEndian, field)
	}
	return out
}

func TestMagicInsideCompressedDataStartsNoBundle(t *testing.T) {
	const code = "CCOB\x02\x00\x01\x00 and __CLANG_OFFLOAD_BUNDLE__ by chance\x00\x00"
	plain := bundleOf("hip-amdgcn-amd-amdhsa-gfx11-generic", []byte(code))
	section := slices.Clone(plain)
	for version := range uint16(3) {
		for method := range uint16(2) {
			section = slices.Concat(section, make([]byte, method*5), compressed(t, version+1, method, plain))
		}
	}
	require.Equal(t, 6+7, bytes.Count(section, []byte("CCOB")))
	bundles, err := fatbin.ParseBundles(section)
	require.NoError(t, err)
	require.Len(t, bundles, 7)
	for i, bundle := range bundles {
		assert.Equal(t, (i+1)/2, bundle.Version)
		assert.Equal(t, code, string(bundle.Entries[0].Data))
		assert.Equal(t, "gfx11-generic", bundle.Entries[0].Target())
	}

	section[len(section)-5]++
	_, err = fatbin.ParseBundles(section)
	require.ErrorContains(t, err, "does not match its hash")
}

func TestArchives(t *testing.T) {
	w := newWorkshop(t)
	const long = "a-name-too-long-for-the-header.o"
	w.write(long, w.clang(19, ""))
	w.write("odd.txt", []byte("odd"))
	w.run("ar", "rc gnu.a odd.txt out.o "+long)
	w.run("ar", "rcT thin.a odd.txt out.o "+long)
	w.llvm(19, "llvm-ar", "--format=bsd rc bsd.a odd.txt out.o "+long)
	for _, name := range []string{"gnu.a", "thin.a", "bsd.a"} {
		file, err := fatbin.Open(w.path(name))
		require.NoError(t, err, name)
		require.Len(t, file.Modules, 2, name)
		assert.Equal(t, []string{"out.o", long}, []string{file.Modules[0].Member, file.Modules[1].Member})
	}
	members, err := fatbin.ArchiveMembers(w.read("gnu.a"), nil)
	require.NoError(t, err)
	assert.Equal(t, []fatbin.Member{
		{Name: "odd.txt", Data: []byte("odd")}, {Name: "out.o", Data: w.read("out.o")}, {Name: long, Data: w.read(long)},
	}, members)
	_, err = fatbin.ArchiveMembers(w.read("thin.a"), nil)
	require.ErrorContains(t, err, "odd.txt lies outside")
}
