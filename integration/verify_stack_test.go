package integration

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func (b verifyBench) codeObject(arch, flags, path string) string {
	b.Write(path, "")
	b.clang(19, "-c k.hip --cuda-device-only --no-gpu-bundle-output --offload-arch="+arch+" -o "+path+" "+flags)
	return b.Read(path)
}

func TestVerifyEndsWithOneTableForAWholeInstallation(t *testing.T) {
	b := newVerifyBench(t)
	b.Write("site/lib/README", "no binary")
	b.Write("site/bin/script", "#!/bin/sh")
	b.Write("host.cpp", "int main() {}")
	b.clang(19, "host.cpp -o site/bin/host")
	b.clang(19, "k.hip -DENTRY=run -shared -o site/lib/libk.so.1 --offload-arch=gfx908 --offload-arch=gfx90a")
	require.NoError(t, os.Symlink("libk.so.1", b.Path("site/lib/libk.so")))
	b.clang(19, "main.cpp -o site/bin/app -Lsite/lib -lk -Wl,-rpath,$ORIGIN/../lib")
	b.MustExec("objcopy", "--only-keep-debug", "site/lib/libk.so.1", "site/lib/libk.debug")
	b.codeObject("gfx90a", "", "site/lib/rocblas/library/gfx90a/k.hsaco")
	b.codeObject("gfx1100", "", "site/lib/rocblas/library/gfx1100/k.hsaco")

	result := b.Run("verify", "site", "--gpus", "mi210,mi100,gfx1100,a100")
	assert.Equal(t, 1, result.Exit)
	assert.Regexp(t, `GPU +VERDICT +NATIVE +GENERIC +JIT +FAILING +OTHER VENDOR
AMD Instinct MI210 \(gfx90a\) +ok +3 +0 +0 +0 +0
AMD Instinct MI100 \(gfx908\) +will not load +2 +0 +0 +1 +0
gfx1100 +will not load +1 +0 +0 +2 +0
NVIDIA A100 \(sm_80\) +will not load +0 +0 +0 +0 +4
$`, result.Stdout)
	assert.Equal(t, 1, strings.Count(result.Stdout, "has no code for gfx1100"), "a library's fault is told once")
	assert.Regexp(t, `site/lib/rocblas/library has no code object for gfx908.*\n.*one of ROCm's libraries`, result.Stdout)
	assert.Contains(t, result.Stdout, "site holds no NVIDIA code")

	b.expect("site/bin/app site/bin/host site/bin/script --gpus mi210", 0, "warning: site/bin/script: not a program")
	b.expect("site/bin/app site/lib/rocblas/library/gfx1100/k.hsaco --gpus mi210", 1, "k.hsaco has no code for gfx90a")
	b.expect("site/bin/app gone --gpus mi210", 1, "gone cannot be checked")
	var report struct {
		OK    bool
		GPUs  []struct{ Native int }
		Files []struct{ File string }
	}
	require.NoError(t, json.Unmarshal([]byte(b.MustRun("verify", "site", "--gpus", "mi210", "--json").Stdout), &report))
	assert.Equal(t, "{true [{3}] [{site/bin/app} {site/lib/libk.so.1}]}", fmt.Sprint(report))

	b.Write("site/lib/libcut.so", b.Read("site/lib/libk.so.1")[:9000])
	b.expect("site --gpus mi210", 1, "libcut.so cannot be checked: truncated or corrupt")
}

func TestBuildWarnsOfALinkedLibraryThatLacksAGPU(t *testing.T) {
	b := newVerifyBench(t)
	b.Write("prebuilt/libk.so", "")
	b.clang(19, "k.hip -DENTRY=run -shared -o prebuilt/libk.so --offload-arch=gfx908")
	b.Write("hipbuild.toml", `
[project]
name = "p"
[target.p]
kind = "executable"
sources = ["main.cpp"]
lib-dirs = ["prebuilt"]
libs = ["k", ":librocrand.so.1"]
link-flags = ["-Wl,--no-as-needed"]`)
	assert.NotContains(t, b.Build("--gpus", "mi100").Stderr, "warning")
	warnings := b.Build("--gpus", "mi100,mi300x").Stderr
	assert.Regexp(t, `libk.so has no code for gfx942.*\n.*rebuild it`, warnings)
	assert.Regexp(t, `librocrand.so.1 has no code for gfx942.*\n.*one of ROCm's libraries: install`, warnings)

	b.clang(19, "k.hip -DENTRY=run -shared -o prebuilt/libk.so --offload-arch=gfx908 --offload-arch=gfx942")
	assert.NotContains(t, b.Build("--gpus", "mi100,mi300x").Stderr, "libk.so has no code")
	assert.NotContains(t, b.Run("verify", "build/release/bin/p", "--gpus", "mi300x").Stdout, "rebuild")
}

// kpackArchive lays out code objects, by module, as ROCm's packaging does.
func kpackArchive(t *testing.T, target string, compress bool, modules ...string) string {
	data := append([]byte("KPAK\x01\x00\x00\x00"), make([]byte, 56)...)
	toc, blobs := map[string]any{}, []any{}
	if compress {
		data = binary.LittleEndian.AppendUint32(data, uint32(len(modules)))
	}
	for i, code := range modules {
		toc[fmt.Sprintf("stage/lib/libk.so#%d", i)] = map[string]any{target: map[string]any{"type": "hsaco", "ordinal": i, "original_size": len(code)}}
		if compress {
			frame := zstd.EncodeTo(nil, []byte(code))
			data, code = binary.LittleEndian.AppendUint32(data, uint32(len(frame))), string(frame)
		}
		blobs, data = append(blobs, map[string]any{"offset": len(data), "size": len(code)}), append(data, code...)
	}
	table := map[string]any{"format_version": 1, "gfx_arches": []any{target}, "toc": toc, "compression_scheme": "none", "blobs": blobs}
	if compress {
		delete(table, "blobs")
		table["compression_scheme"], table["zstd_offset"], table["zstd_size"] = "zstd-per-kernel", 64, len(data)-64
	}
	binary.LittleEndian.PutUint64(data[8:], uint64(len(data)))
	data, err := msgp.AppendIntf(data, table)
	require.NoError(t, err)
	return string(data)
}

func TestKpackLibrariesAreReadFromTheirArchives(t *testing.T) {
	b := newVerifyBench(t)
	const second = "-DENTRY=run -Dv2=v3 -Dplain=other -Dbias=b"
	b.clang(19, "-c k.hip -o first.o --offload-arch=gfx908")
	b.clang(19, "-c k.hip -o second.o --offload-arch=gfx908 "+second)
	b.Write("rocm/lib/libk.so", "")
	b.clang(19, "first.o second.o -shared -o rocm/lib/libk.so")
	ref, err := msgp.AppendIntf(nil, map[string]any{"kernel_name": "stage/lib/libk.so", "kpack_search_paths": []any{"../.kpack/k_@GFXARCH@.kpack"}})
	require.NoError(t, err)
	b.Write("ref", string(ref))
	wrapper := func(module string) string {
		return "HIPK\x01\x00\x00\x00" + strings.Repeat("\x00", 8) + module + strings.Repeat("\x00", 7)
	}
	b.Write("wrappers", wrapper("\x00")+wrapper("\x01"))
	b.MustExec(testenv.LLVMTool(t, 19, "llvm-objcopy"), "--add-section=.rocm_kpack_ref=ref", "--update-section=.hipFatBinSegment=wrappers", "rocm/lib/libk.so")
	require.NoError(t, os.Symlink("rocm/lib/libk.so", b.Path("link.so")))
	b.expect("link.so --gpus mi100", 1, "kpack archives, and none was found", "which brings rocm/.kpack/k_gfx908.kpack")

	one, two := b.codeObject("gfx90a", "", "one.co"), b.codeObject("gfx90a", second, "two.co")
	b.Write("rocm/.kpack/k_gfx90a.kpack", kpackArchive(t, "gfx90a", true, one, two))
	b.Write("rocm/.kpack/k_gfx942.kpack", kpackArchive(t, "gfx942", false, b.codeObject("gfx942", "", "three.co")))
	b.expect("link.so --gpus mi210", 0, "gfx90a, native code")
	b.expect("rocm --gpus mi210", 0)
	b.expect("link.so --gpus mi300x", 1, "in 1 of its 2 modules", "install its package")
	assert.Regexp(t, `(?s)2 x module in kpack archives.*2 archives found.*gfx90a +code object v5 +2 .*v3::scale`, b.MustRun("inspect", "link.so").Stdout)
	assert.Contains(t, b.MustRun("inspect", "rocm/.kpack/k_gfx942.kpack").Stdout, "v2::scale")

	b.Write("rocm/.kpack/k_gfx90a.kpack", kpackArchive(t, "gfx90a", true, one, one))
	b.expect("link.so --gpus mi210", 1, "has no gfx90a code for", "v3::scale")
	b.Write("rocm/.kpack/k_gfx90a.kpack", b.Read("rocm/.kpack/k_gfx90a.kpack")[:500])
	b.expect("link.so --gpus mi210", 1, "k_gfx90a.kpack: truncated or corrupt")
	b.Write("elsewhere", kpackArchive(t, "gfx90a", false, one, two))
	b.Env = append(b.Env, "ROCM_KPACK_PATH="+b.Path("elsewhere"))
	b.expect("link.so --gpus mi210", 0)
}
