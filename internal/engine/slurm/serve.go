package slurm

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// The hidden subcommands under which this program must call Serve and Hold.
const (
	ServeCommand = "slurm-step"
	HoldCommand  = "slurm-hold"
)

const heartbeat = time.Second

// Hold runs under salloc. It reports the job's ID, and keeps the allocation
// until in ends, which it does however the build ends.
func Hold(ctx context.Context, in io.Reader, out io.Writer) error {
	if err := send(out, os.Getenv("SLURM_JOB_ID")); err != nil {
		return err
	}
	ctx, cancel := untilEnd(ctx, in)
	defer cancel()
	<-ctx.Done()
	return nil
}

// Serve runs on a node, under srun, and carries out one order. It gives up
// when in ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	node := os.Getenv("SLURMD_NODENAME")
	if err := send(out, report{Node: node}); err != nil {
		return err
	}
	var o order
	if err := receive(bufio.NewReader(in), &o); err != nil {
		return fmt.Errorf("reading the order: %w", err)
	}
	ctx, cancel := untilEnd(ctx, in)
	defer cancel()
	done := make(chan *completion, 1)
	go func() { done <- o.carryOut(ctx, node) }()
	for {
		select {
		case result := <-done:
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return send(out, report{Node: node, Completion: result})
		case <-time.After(heartbeat):
			if send(out, report{Node: node}) != nil {
				cancel()
			}
		}
	}
}

func untilEnd(ctx context.Context, in io.Reader) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()
	return ctx, cancel
}

func (o order) carryOut(ctx context.Context, node string) *completion {
	if path := o.firstDifference(node); path != "" {
		return &completion{Differs: path}
	}
	if len(o.Commands) == 0 {
		return &completion{}
	}
	if err := o.Inputs.await(ctx, o.Work); err != nil {
		return &completion{Unfit: fmt.Sprintf("it does not share the build folder (%v)", err)}
	}
	var result completion
	for _, c := range o.Commands {
		var stdout, stderr bytes.Buffer
		// gob turns an empty environment into nil, which would mean this process's.
		env := append([]string{}, c.Env...)
		outcome, err := process.Run(ctx, process.Command{Args: c.Args, Dir: c.Dir, Env: env, Stdout: &stdout, Stderr: &stderr})
		if err != nil {
			return &completion{Unfit: err.Error()}
		}
		outcome.PeakMemory = max(outcome.PeakMemory, result.Outcome.PeakMemory)
		result.Outcome = outcome
		result.Streams = append(result.Streams, streams{stdout.Bytes(), stderr.Bytes()})
		if outcome.ExitCode != 0 {
			return &result
		}
	}
	var err error
	if result.Outputs, err = list(o.Work); err != nil {
		return &completion{Unfit: err.Error()}
	}
	return &result
}

// firstDifference keeps a memo per node, since a compiler and its libraries
// take longer to hash than many a compile takes to run.
func (o order) firstDifference(node string) string {
	view := files.Open(filepath.Join(o.MemoDir, node))
	defer view.Close()
	for _, path := range slices.Sorted(maps.Keys(o.Verify)) {
		if digest, _ := view.Digest(path); digest != o.Verify[path] {
			return path
		}
	}
	return ""
}
