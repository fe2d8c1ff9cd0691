package fatbin_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

func addEntry(t *testing.T, data []byte, target string) []byte {
	t.Helper()
	out, err := fatbin.ChangeBundles(data, func(b *fatbin.Bundle) bool {
		b.Entries = append(b.Entries, fatbin.CodeObjectEntry(target, bytes.Repeat([]byte("-new"), 3000)))
		return true
	})
	require.NoError(t, err)
	return out
}

func TestAFileWithChangedBundlesLoadsAndSurvivesStrip(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	w := newWorkshop(t)
	w.write("main.cpp", []byte("int run(); char large[1 << 26]; int main() { return run() + large[sizeof large - 1]; }"))
	w.run("cc", "-shared -fPIC runtime.c -o libruntime.so")
	w.llvm(19, "clang++", "-c -fPIC main.cpp")
	const compile = "-x hip -nogpuinc -nogpulib -O1 -fPIC --offload-arch=gfx908 kernels.cu -c "
	w.llvm(19, "clang++", compile+"-DENTRY=run -o a.o")
	w.llvm(19, "clang++", compile+"-DENTRY=other -Dv2=v3 -Dplain=second -Dbias=b -o b.o")
	w.llvm(19, "clang++", compile+"-DENTRY=run -fgpu-rdc -o old.o")
	w.llvm(19, "clang++", compile+"-DENTRY=run -fgpu-rdc --offload-new-driver -o new.o")
	const rdc = " --hip-link -no-hip-rt -nogpulib -fgpu-rdc --offload-arch=gfx908"

	links := []string{
		"a.o b.o -fuse-ld=bfd -pie -Wl,-z,pack-relative-relocs", "a.o b.o -fuse-ld=lld -pie -Wl,-z,pack-relative-relocs",
		"a.o b.o -fuse-ld=bfd -pie -Wl,-z,max-page-size=0x10000,-z,noseparate-code", "a.o b.o -fuse-ld=lld -shared -Wl,--build-id=none",
		"old.o -shared -fuse-ld=bfd" + rdc, "new.o -fuse-ld=lld --offload-new-driver" + rdc,
	}
	for _, linker := range []string{"bfd", "gold", "lld"} {
		for _, kind := range []string{"-pie", "-no-pie", "-shared"} {
			links = append(links, "a.o b.o -fuse-ld="+linker+" "+kind)
		}
	}
	for _, link := range links {
		t.Run(link, func(t *testing.T) {
			w := workshop{t, w.dir}
			file, runtime := "app", " -L. -lruntime -Wl,-rpath,$ORIGIN"
			if strings.Contains(link, "-shared") {
				file = "libk.so"
				w.llvm(19, "clang++", link+" -o libk.so"+runtime)
				link = "-lk"
			}
			w.llvm(19, "clang++", "main.o "+link+" -o app"+runtime)
			modules := strings.Count(w.run(w.path("app"), ""), "gfx908=ELF")
			require.NotZero(t, modules)
			expect := func(targets ...string) {
				t.Helper()
				registered := w.run(w.path("app"), "")
				assert.Equal(t, modules, strings.Count(registered, "gfx908=ELF"))
				for _, target := range targets {
					assert.Equal(t, modules, strings.Count(registered, "hipv4-amdgcn-amd-amdhsa--"+target+"=new..x"), registered)
				}
				assert.Len(t, mustRead(t, w.read(file)).Modules, modules)
			}
			segments := func() int { return strings.Count(w.run("readelf", "-lW "+file), " LOAD ") }
			before := segments()

			w.write(file, addEntry(t, w.read(file), "gfx90a"))
			expect("gfx90a")
			once := w.read(file)
			for _, strip := range []string{"strip", testenv.LLVMTool(t, 19, "llvm-strip")} {
				w.write(file, once)
				result := testenv.MustExec(t, w.command(strip, file))
				assert.Empty(t, result.Stderr, strip)
				expect("gfx90a")
				w.write(file, addEntry(t, w.read(file), "gfx942"))
				expect("gfx90a", "gfx942")
				assert.Equal(t, before+1, segments(), "a second change needs no second segment")
				w.run(strip, file)
				expect("gfx90a", "gfx942")
			}
		})
	}
}

func TestAChangedBundleKeepsItsCompressionAndClangReadsIt(t *testing.T) {
	w := newWorkshop(t)
	for major, version := range map[int]int{19: 2, 22: 3} {
		w.write("changed", addEntry(t, w.clang(major, "--cuda-device-only --offload-compress"), "gfx942"))
		module := mustRead(t, w.read("changed")).Modules[0]
		assert.Equal(t, "zstd", module.Compression)
		assert.Equal(t, version, module.Version)
		w.llvm(major, "clang-offload-bundler", "-unbundle -type=o -input=changed -targets=hipv4-amdgcn-amd-amdhsa--gfx942 -output=entry")
		assert.Equal(t, strings.Repeat("-new", 3000), string(w.read("entry")))
	}
}

func TestABundleThatNoWrapperNamesIsNotMoved(t *testing.T) {
	w := newWorkshop(t)
	w.write("bundle", w.clang(19, "--cuda-device-only"))
	w.write("own.c", []byte(`asm(".section .hip_fatbin,\"a\"; .incbin \"bundle\"; .text"); int main() {}`))
	w.run("cc", "own.c -o own")
	_, err := fatbin.ChangeBundles(w.read("own"), func(*fatbin.Bundle) bool { return true })
	assert.ErrorContains(t, err, "other than HIP's registration")
}

func TestTheCommandLineIsReadFromSPIRV(t *testing.T) {
	w := newWorkshop(t)
	w.llvm(22, "clang++", "-x hip -nogpuinc -nogpulib -O2 -ffast-math --offload-arch=amdgcnspirv -use-spirv-backend "+
		"-Xarch_amdgcnspirv -fvisibility=default --cuda-device-only --no-gpu-bundle-output -c kernels.cu -o k.spv")
	recorded, err := fatbin.SPIRVCommandLine(w.read("k.spv"))
	require.NoError(t, err)
	assert.Subset(t, recorded, []string{"-cc1", "-O2", "-ffast-math"})
}

func TestFindListsEachFileOnceByItsOwnName(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("prefix/lib", 0o777))
	for _, name := range []string{"prefix/lib/libk.so.1", "prefix/lib/z", "outside"} {
		require.NoError(t, os.WriteFile(name, nil, 0o666))
	}
	for name, to := range map[string]string{"lib/libk.so": "libk.so.1", "lib64": "lib", "up": "..", "view": "../outside", "broken": "gone"} {
		require.NoError(t, os.Symlink(to, filepath.Join("prefix", name)))
	}
	assert.Equal(t, []fatbin.Found{
		{Path: "prefix/lib/libk.so.1"}, {Path: "prefix/lib64/z", Named: true}, {Path: "prefix/view", Link: true},
	}, fatbin.Find("prefix", "prefix/lib64/z"))
}
