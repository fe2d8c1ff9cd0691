// Bench times hipbuild against CMake and Ninja, side by side in one run, with
// the same compiler, flags and job count, and prints Markdown tables.
// Run it on an idle machine.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// bench is one run of the benchmark.
type bench struct {
	dir       string
	hipbuild  string
	against   string // another hipbuild, which then takes the peers' place
	work      string
	system    string
	runs      int
	jobs      int
	folders   int
	plainOnly bool
	sources   string // of a section that runs on another system, once it is there
}

type section struct {
	name string
	run  func(*bench)
}

func main() {
	log.SetFlags(log.Ltime)
	sections := []section{
		{"ggml-sample", (*bench).ggmlSample}, {"kokkos", (*bench).kokkos}, {"kokkos-cuda", (*bench).kokkosOnCUDA}, {"clang23", (*bench).clang23},
		{"rdc", (*bench).rdc}, {"rocprim", (*bench).rocprim}, {"checkout", (*bench).checkout},
		{"nvidia", (*bench).nvidia}, {"noop", (*bench).noop}, {"scale", (*bench).scale}, {"ggml", (*bench).ggml},
		{"distance", (*bench).distance},
	}
	b, own := &bench{}, project{}
	flag.IntVar(&b.runs, "runs", 3, "measurements behind each median")
	flag.IntVar(&b.jobs, "j", runtime.NumCPU(), "jobs, for every tool")
	only := flag.String("only", "ggml-sample,kokkos,kokkos-cuda,clang23,rdc,rocprim,checkout,nvidia,noop,scale", "sections to run, by commas; there are also ggml and distance")
	flag.BoolVar(&b.plainOnly, "no-caches", false, "leave ccache and sccache out of the peers")
	flag.StringVar(&b.against, "against", "", "compare with this hipbuild `binary`, and not with other tools")
	flag.StringVar(&b.work, "work", "", "for ggml: a `folder` that keeps the source in ggml/ and the sides in plain/ and ours/; what is finished there is reused")
	flag.StringVar(&b.system, "enter", "", "a `command` that runs its arguments on a system with HIP 6.4 and rocBLAS, in place of the set-up's")
	flag.StringVar(&own.dir, "project", "", "measure the CMake project in this `folder` instead; arguments after -- go to CMake")
	flag.StringVar(&own.header, "header", "", "for -project: also add a declaration to this `file` of it, and build again")
	gpus := flag.String("gpus", "gfx90a", "for -project: archs of one vendor, by commas")
	entered := flag.String("entered", "", "set by the benchmark for itself")
	flag.Parse()
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.ContainsFunc(sections, func(s section) bool { return s.name == name }) {
			log.Fatalf("there is no section %q", name)
		}
	}

	var err error
	if b.dir, err = os.MkdirTemp("", "hipbuild-bench-"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	if b.hipbuild, b.sources, _ = strings.Cut(*entered, ":"); b.hipbuild == "" {
		b.hipbuild = filepath.Join(b.dir, "hipbuild")
		must(exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", b.hipbuild, "./cmd/hipbuild"))
		b.printHead(chosen)
	}
	if b.against != "" {
		b.against = absolute(b.against)
	}
	if own.dir != "" {
		own.dir, own.gpus, own.options = absolute(own.dir), strings.Split(*gpus, ","), flag.Args()
		own.vendor = map[bool]string{false: "nvidia", true: "amd"}[strings.HasPrefix(*gpus, "gfx")]
		b.usersProject(own)
		return
	}
	for _, section := range sections {
		if slices.Contains(chosen, section.name) {
			section.run(b)
		}
	}
}

func (b *bench) printHead(chosen []string) {
	if b.against != "" {
		fmt.Printf("Medians of %d runs, -j%d, with the range in brackets. A ratio above 1 says that this build is faster.\n\n", b.runs, b.jobs)
		fmt.Println("| Work | Through | The other build | This build | Ratio |\n|---|---|---|---|---|")
	} else if slices.ContainsFunc(chosen, func(name string) bool { return name != "ggml" && name != "distance" }) {
		fmt.Printf("Medians of %d runs, -j%d. Each peer runs once, and the fastest is repeated.\n\n", b.runs, b.jobs)
		fmt.Println("| Work | Fastest peer | Other peers | hipbuild | Ratio | CMake with `launch` | Ratio |\n|---|---|---|---|---|---|---|")
	}
}

// must runs a command. A benchmark of a failing build would mean nothing, so it stops there.
func must(cmd *exec.Cmd) string {
	output, err := cmd.CombinedOutput()
	if err != nil {
		log.Panicf("%s in %s: %v\n%s", cmd, cmd.Dir, err, output)
	}
	return string(output)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func (b *bench) newFolder() string {
	b.folders++
	dir := filepath.Join(b.dir, fmt.Sprint(b.folders))
	check(os.Mkdir(dir, 0o777))
	return dir
}

func absolute(path string) string {
	path, err := filepath.Abs(path)
	check(err)
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func read(path string) string {
	content, err := os.ReadFile(path)
	check(err)
	return string(content)
}
