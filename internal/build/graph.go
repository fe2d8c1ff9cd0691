package build

import (
	"context"
	"os"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/runner"
)

// Graph is what a build would do.
type Graph struct {
	Version int                     `json:"version"`
	Project string                  `json:"project"`
	Profile string                  `json:"profile"`
	Archs   map[gpu.Vendor][]string `json:"archs"`
	GPUs    []gpu.Coverage          `json:"gpus"`
	Actions []Node                  `json:"actions"` // each after those that it needs
	Outputs []Output                `json:"outputs"`
}

// Node is an action of a Graph.
type Node struct {
	ID int `json:"id"` // its index
	runner.Label
	Deps     []int      `json:"deps"`
	Commands [][]string `json:"commands,omitempty"`
}

// Graph asks the compilers for their job lists, and runs none of the jobs.
func (w *Workspace) Graph(ctx context.Context, targets []string) (*Graph, error) {
	plan, err := w.Plan(ctx, targets)
	if err != nil {
		return nil, err
	}
	if err := w.FindToolchains(ctx); err != nil {
		return nil, err
	}
	options := w.runnerOptions()
	options.DryRun = true
	// The build folder may not exist, and is not made for this.
	if options.StateDir, err = os.MkdirTemp("", "hipbuild-plan-"); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(options.StateDir) }()
	summary, err := w.do(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		return w.newExecution(r, plan).run(ctx)
	})
	if err = w.Progress.Finish(summary, err); err != nil {
		return nil, err
	}
	return &Graph{
		Version: formatVersion, Project: w.Project.Name, Profile: w.Profile.Name, Archs: w.archs(),
		GPUs: w.GPUs.Coverage(), Actions: numberActions(summary), Outputs: w.outputs(plan),
	}, nil
}

// numberActions leaves out the queries, which have been run to learn the rest.
func numberActions(summary runner.Summary) []Node {
	nodes := []Node{}
	ids := map[*runner.Record]int{}
	var number func(records []*runner.Record) []int
	number = func(records []*runner.Record) []int {
		numbers := []int{}
		for _, record := range sortedRecords(runner.Summary{Records: records}) {
			if record.Kind == runner.Query {
				continue
			}
			if _, seen := ids[record]; !seen {
				deps := number(record.Deps)
				ids[record] = len(nodes)
				nodes = append(nodes, Node{ID: len(nodes), Label: record.Label, Deps: deps, Commands: record.Commands})
			}
			numbers = append(numbers, ids[record])
		}
		slices.Sort(numbers)
		return slices.Compact(numbers)
	}
	number(summary.Records)
	return nodes
}
