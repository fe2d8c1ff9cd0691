// Predict replays the trace of a local build on a cluster of any size:
//
//	go run ./scripts/predict -cores 64,512 trace.json
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/trace"
)

func main() {
	cores := flag.String("cores", "64,512", "the cluster sizes")
	var m model
	flag.IntVar(&m.localCores, "local", 8, "the cores of the machine that runs hipbuild")
	flag.DurationVar(&m.overhead, "overhead", 100*time.Millisecond, "what a step adds to an action")
	flag.Parse()
	if err := run(m, strings.Split(*cores, ","), flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "predict:", err)
		os.Exit(1)
	}
}

func run(m model, sizes, paths []string) error {
	if len(paths) != 1 || m.localCores < 1 {
		return errors.New("usage: predict [-cores N,...] [-local N] [-overhead TIME] TRACE")
	}
	actions, err := readTrace(paths[0])
	if err != nil {
		return err
	}
	var work time.Duration
	steps := 0
	for _, a := range actions {
		if work += a.duration; a.heavy {
			steps++
		}
	}
	fmt.Printf("%d actions, %d of them steps, %.1f s of work\n", len(actions), steps, work.Seconds())
	for _, size := range sizes {
		if m.clusterCores, err = strconv.Atoi(size); err != nil || m.clusterCores < 0 {
			return fmt.Errorf("%q is not a number of cores", size)
		}
		fmt.Printf("predicted with %d cluster cores: %.1f s\n", m.clusterCores, m.replay(actions).Seconds())
	}
	return nil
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
				ID   int
				Deps []int
			}
		}
	}
	if json.Unmarshal(data, &file) != nil || file.OtherData.Version != trace.Version {
		return nil, fmt.Errorf("%s is not a trace of this version of hipbuild", path)
	}
	actions := map[int]action{}
	for _, e := range file.TraceEvents {
		if e.Ph != "M" {
			actions[e.Args.ID] = action{duration: time.Duration(e.Dur) * time.Microsecond, heavy: e.Dur > 0 && e.Cat.Heavy(), deps: e.Args.Deps}
		}
	}
	return actions, nil
}
