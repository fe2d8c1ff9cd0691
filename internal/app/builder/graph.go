package builder

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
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
func (b Builder) Graph(ctx context.Context, targets []string) (*Graph, error) {
	plan, err := b.Plan(ctx, targets)
	if err != nil {
		return nil, err
	}
	if err := b.FindToolchains(ctx); err != nil {
		return nil, err
	}
	options := b.RunnerOptions()
	options.DryRun = true
	summary, err := b.DoLocally(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		return b.newExecution(r, plan).run(ctx)
	})
	if err = b.Progress.Finish(summary, err); err != nil {
		return nil, err
	}
	return &Graph{
		Version: formatVersion, Project: b.Project.Name, Profile: b.Profile.Name, Archs: b.Archs(),
		GPUs: b.GPUs.Coverage(), Actions: b.numberActions(summary), Outputs: b.outputs(plan),
	}, nil
}

// numberActions leaves out the queries, which have been run to learn the rest.
func (b Builder) numberActions(summary runner.Summary) []Node {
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
				nodes = append(nodes, Node{ID: len(nodes), Label: shownLabel(b.Workspace, record.Label), Deps: deps, Commands: b.shownCommands(record.Commands)})
			}
			numbers = append(numbers, ids[record])
		}
		slices.Sort(numbers)
		return slices.Compact(numbers)
	}
	number(summary.Records)
	return nodes
}

// shownCommands keeps only the mark of the action's private folder, which has no path yet.
func (b Builder) shownCommands(commands [][]string) [][]string {
	marks := strings.NewReplacer(runner.Work, runner.ShownWork, runner.Build, b.BuildDir, runner.Root, b.Project.Dir)
	shown := make([][]string, len(commands))
	for i, command := range commands {
		for _, arg := range command {
			shown[i] = append(shown[i], marks.Replace(arg))
		}
	}
	return shown
}
