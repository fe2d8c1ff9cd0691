// Predict replays the trace of a local build on a cluster of any size, and for any number of archs:
//
//	go run ./tools/predict -archs 8 -cores 64,512 trace.json
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/show/trace"
)

const maxArchs, maxCores = 100, 100_000

func main() {
	cores := flag.String("cores", "64,512", "the cluster sizes")
	archs := flag.Int("archs", 0, "predict so many archs from a trace of one (default as traced)")
	var m model
	flag.IntVar(&m.localCores, "local", 8, "the cores of the machine that runs hipbuild")
	flag.DurationVar(&m.overhead, "overhead", 10*time.Millisecond, "what running on a node adds to an action")
	flag.Parse()
	if err := run(os.Stdout, m, *archs, strings.Split(*cores, ","), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "predict:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, m model, archs int, sizes, paths []string) error {
	if len(paths) != 1 || m.localCores < 1 || archs < 0 || archs > maxArchs {
		return errors.New("usage: predict [-archs N] [-cores N,...] [-local N] [-overhead TIME] TRACE")
	}
	actions, err := readTrace(paths[0])
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "measured:", describe(actions))
	fmt.Fprintf(out, "The rest is a prediction: cores as fast as the traced ones, %d local cores, %v added on a node, no queue, and a file system that keeps up.\n",
		m.localCores, m.overhead)
	if archs > 0 {
		if actions, err = widen(actions, archs); err != nil {
			return err
		}
		fmt.Fprintf(out, "predicted for %d archs that each cost as the traced one: %s\n", archs, describe(actions))
	}
	fmt.Fprintf(out, "predicted with no cluster: %.1f s\n", m.replay(actions).Seconds())
	for _, size := range sizes {
		if m.clusterCores, err = strconv.Atoi(size); err != nil || m.clusterCores < 0 || m.clusterCores > maxCores {
			return fmt.Errorf("%q is not a number of cores", size)
		}
		fmt.Fprintf(out, "predicted with %d cluster cores: %.1f s\n", m.clusterCores, m.replay(actions).Seconds())
	}
	m.clusterCores, m.localCores = len(actions), len(actions)
	fmt.Fprintf(out, "predicted with a core for every action: %.1f s\n", m.replay(actions).Seconds())
	return nil
}

func describe(actions map[int]action) string {
	var work time.Duration
	var ran, heavy int
	for _, a := range actions {
		if work += a.duration; a.duration > 0 {
			ran++
		}
		if a.heavy {
			heavy++
		}
	}
	return fmt.Sprintf("%d actions run, %d of them fit for a node, and %d hit; %.1f s of work", ran, heavy, len(actions)-ran, work.Seconds())
}

func readTrace(path string) (map[int]action, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		OtherData   struct{ Version int }
		TraceEvents []struct {
			Cat  runner.Kind
			Ph   string
			Dur  int64 // microseconds
			Args struct {
				ID         int
				Deps       []int
				Arch, Step string
				CPU        int64 // microseconds
			}
		}
	}
	if json.Unmarshal(data, &file) != nil || file.OtherData.Version != trace.Version {
		return nil, fmt.Errorf("%s is not a trace of this version of hipbuild", path)
	}
	actions := map[int]action{}
	for _, e := range file.TraceEvents {
		if e.Ph == "M" {
			continue
		}
		// CPU time, where known, does not depend on what else the traced machine was doing.
		duration := time.Duration(cmp.Or(e.Args.CPU, e.Dur)) * time.Microsecond
		heavy := duration > 0 && e.Cat.Heavy() && e.Args.Step != string(journal.PassedThrough)
		actions[e.Args.ID] = action{kind: e.Cat, arch: e.Args.Arch, duration: duration, heavy: heavy, deps: e.Args.Deps}
	}
	return actions, nil
}
