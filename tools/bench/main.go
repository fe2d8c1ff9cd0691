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
	dir      string
	hipbuild string
	runs     int
	jobs     int
	folders  int
}

func main() {
	log.SetFlags(log.Ltime)
	sections := []struct {
		name string
		run  func(*bench)
	}{
		{"rdc", (*bench).rdc}, {"rocprim", (*bench).rocprim}, {"checkout", (*bench).checkout},
		{"nvidia", (*bench).nvidia}, {"noop", (*bench).noop}, {"scale", (*bench).scale},
	}
	b := &bench{}
	flag.IntVar(&b.runs, "runs", 3, "measurements behind each median")
	flag.IntVar(&b.jobs, "j", runtime.NumCPU(), "jobs, for every tool")
	only := flag.String("only", "", "sections to run, by commas: rdc, rocprim, checkout, nvidia, noop, scale")
	flag.Parse()

	var err error
	if b.dir, err = os.MkdirTemp("", "hipbuild-bench-"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	b.hipbuild = filepath.Join(b.dir, "hipbuild")
	must(exec.Command("go", "build", "-o", b.hipbuild, "./cmd/hipbuild"))

	fmt.Printf("Medians of %d runs, -j%d. Each peer runs once, and the fastest is repeated.\n\n", b.runs, b.jobs)
	fmt.Println("| Work | Fastest peer | Other peers | hipbuild | Ratio | CMake with `launch` | Ratio |\n|---|---|---|---|---|---|---|")
	for _, section := range sections {
		if *only == "" || slices.Contains(strings.Split(*only, ","), section.name) {
			section.run(b)
		}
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
