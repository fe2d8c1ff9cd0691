package slurm

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

var errNative = errors.New("the command compiles for the machine that it runs on")

// order is what a worker is to do. One without commands only verifies files.
type order struct {
	Job      process.Job // less its commands' streams
	Inputs   listing     // of the private folder
	Carried  bool        // the node cannot see that folder, so Files has its content
	Files    []carriedFile
	Greeting *greeting // in the first order alone
}

// greeting asks a worker about its node.
type greeting struct {
	// Witness is a file that the build has just made. A node that sees it shares the build folder.
	Witness string
	MemoDir string
}

// completion is the only proof that an order was carried out: srun's exit
// status can be zero after the loss of a node.
type completion struct {
	Differs string // the first file of Verify that is not the same there
	Unfit   string // another reason why this node must not be used
	Outcome process.Outcome
	Streams []streams // of each command
	Outputs listing
	Files   []carriedFile // what a carried order made

	// In answer to a greeting.
	CPUs   int
	Shares bool
}

type streams struct{ Stdout, Stderr []byte }

// execute is process.Executor's Execute, given a way to have an order carried out.
func execute(ctx context.Context, job process.Job, run func(context.Context, order) (completion, process.Placement, error)) (process.Outcome, process.Placement, error) {
	o, err := orderFor(job)
	if err != nil {
		return process.Outcome{}, process.Placement{}, err
	}
	done, placement, err := run(ctx, o)
	for i, said := range done.Streams {
		if err == nil {
			err = errors.Join(replay(job.Commands[i].Stdout, said.Stdout), replay(job.Commands[i].Stderr, said.Stderr))
		}
	}
	return done.Outcome, placement, err
}

func orderFor(job process.Job) (o order, err error) {
	o.Job, o.Job.Commands = job, nil
	for _, c := range job.Commands {
		if slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "=native") }) {
			return o, errNative
		}
		if c.Env == nil {
			c.Env = os.Environ()
		}
		if c.Dir == "" {
			if c.Dir, err = os.Getwd(); err != nil {
				return o, err
			}
		}
		c.Stdout, c.Stderr = nil, nil
		o.Job.Commands = append(o.Job.Commands, c)
	}
	o.Inputs, err = list(job.Work)
	return o, err
}

func replay(w io.Writer, said []byte) (err error) {
	if w != nil && len(said) > 0 {
		_, err = w.Write(said)
	}
	return err
}
