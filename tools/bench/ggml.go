package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const ggmlArch, ggmlCompiler = "gfx90a", "clang++-21"

var ggmlOptions = []string{"-DGGML_HIP=ON", "-DGGML_CCACHE=OFF"}

// ggmlWork is a folder with the source in ggml/, and a side in each of plain/ and ours/.
// Both sides name the source by one path, since kernels hold __FILE__.
type ggmlWork struct {
	*bench
	dir   string
	enter []string // precedes a command, to run it on a system with HIP 6.4 and rocBLAS
}

func (b *bench) ggmlWork() ggmlWork {
	w := ggmlWork{bench: b, dir: absolute(b.work), enter: strings.Fields(b.system)}
	if b.work == "" {
		w.dir = b.newFolder()
	}
	if b.system == "" {
		must(exec.Command("scripts/setup.sh", "ggml"))
		w.enter = []string{absolute("scripts/enter.sh"), "sid-blas"}
	}
	if !exists(w.path("ggml")) {
		must(exec.Command("scripts/unpack-debs.sh", "--source", w.path("ggml"), "sid", "ggml"))
	}
	return w
}

// ggml builds all of it, unmodified, both ways, and stops unless the code is the same.
func (b *bench) ggml() {
	w := b.ggmlWork()
	plainTime, ourTime := w.buildPlain(), w.buildOurs()
	var counts codeCounts
	for _, name := range filesWithDeviceCode(w.path("plain")) {
		ours := w.path("ours/build/cmake/amd-release", name)
		must(w.command("ours", w.hipbuild, "verify", ours, "--gpus", ggmlArch))
		counts.compare(w.path("plain", name), ours)
	}
	fmt.Printf("\nAll of ggml for %s, one run each. hipbuild's time includes CMake's configure step.\n\n", ggmlArch)
	fmt.Println("| plain | `hipbuild build` | Ratio | Code objects | Kernels | Unequal |\n|---|---|---|---|---|---|")
	fmt.Printf("| %s | %s | %.2fx | %d | %d | %d |\n", seconds(plainTime), seconds(ourTime), plainTime.Seconds()/ourTime.Seconds(),
		counts.objects, counts.kernels, len(counts.unequal))
	if faults := append(w.passedThrough(), counts.unequal...); len(faults) > 0 || counts.kernels == 0 {
		log.Panicf("ggml, with %d kernels, is not built as it should be:\n%s", counts.kernels, strings.Join(faults, "\n"))
	}
	fmt.Println("\nNo command was passed through, and `verify` accepts each file with device code.")
}

func (w ggmlWork) path(elem ...string) string {
	return filepath.Join(append([]string{w.dir}, elem...)...)
}

func (w ggmlWork) command(folder string, args ...string) *exec.Cmd {
	words := slices.Concat(w.enter, []string{"env", "HIPBUILD_CACHE_DIR=" + w.path("ours/cache"), "HIPBUILD_SNAPSHOT_IDLE=0"}, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = w.path(folder)
	return cmd
}

// buildPlain does what is left to do, and takes the time from Ninja's log.
func (w ggmlWork) buildPlain() time.Duration {
	if !exists(w.path("plain/build.ninja")) {
		must(w.command(".", append([]string{"cmake", "-Sggml", "-Bplain", "-GNinja", "-DCMAKE_BUILD_TYPE=Release",
			"-DCMAKE_C_COMPILER=" + strings.ReplaceAll(ggmlCompiler, "+", ""), "-DCMAKE_CXX_COMPILER=" + ggmlCompiler, "-DCMAKE_HIP_COMPILER=" + ggmlCompiler,
			"-DCMAKE_HIP_ARCHITECTURES=" + ggmlArch, "-DGPU_TARGETS=" + ggmlArch}, ggmlOptions...)...))
	}
	log.Print("ggml: plain")
	must(w.command("plain", "ninja", fmt.Sprint("-j", w.jobs)))

	// Commands are logged as they end, in milliseconds from the start of each run.
	var total, last int64
	for line := range strings.Lines(read(w.path("plain/.ninja_log"))) {
		var start, end int64
		if _, err := fmt.Sscan(line, &start, &end); err == nil {
			if end < last {
				total += last
			}
			last = end
		}
	}
	return time.Duration(total+last) * time.Millisecond
}

// buildOurs builds from an empty cache, unless an earlier run got to the end.
func (w ggmlWork) buildOurs() time.Duration {
	if record := w.path("ours/time"); !exists(record) {
		check(os.RemoveAll(w.path("ours/build")))
		check(os.RemoveAll(w.path("ours/cache")))
		check(os.MkdirAll(w.path("ours"), 0o777))
		check(os.WriteFile(w.path("ours/hipbuild.toml"), fmt.Appendf(nil, "project.gpus = [%q]\ncmake.source = '../ggml'\ncmake.options = ['%s']\n",
			ggmlArch, strings.Join(ggmlOptions, "', '")), 0o666))
		log.Print("ggml: hipbuild")
		start := time.Now()
		must(w.command("ours", w.hipbuild, "build", fmt.Sprint("-j", w.jobs), "--trace", "trace.json"))
		check(os.WriteFile(record, []byte(time.Since(start).String()), 0o666))
	}
	took, err := time.ParseDuration(read(w.path("ours/time")))
	check(err)
	return took
}

// passedThrough lists what the launcher counted as left to the compiler, other than configure's trials and questions.
func (w ggmlWork) passedThrough() (faults []string) {
	var stats struct{ Counters map[string]int }
	check(json.Unmarshal([]byte(must(w.command("ours", w.hipbuild, "cache", "stats", "--json"))), &stats))
	whole, harmless := regexp.MustCompile(`^(uncached|whole pass):`), regexp.MustCompile(`configure step's probe|question to the compiler`)
	for name, count := range stats.Counters {
		if whole.MatchString(name) && !harmless.MatchString(name) {
			faults = append(faults, fmt.Sprintf("%s: %d", name, count))
		}
	}
	if stats.Counters["miss"] == 0 {
		faults = append(faults, "the launcher ran nothing")
	}
	return faults
}
