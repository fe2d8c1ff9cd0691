package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Request is what to ask Slurm for.
type Request struct {
	Partition string
	Account   string
	Nodes     int
	Time      string   // in Slurm's own format
	Args      []string // further arguments for salloc
}

// HoldCommand is the hidden subcommand under which this program must call Hold.
const HoldCommand = "slurm-hold"

// Hold runs under salloc. It reports the job's ID, and keeps the allocation
// until in ends, which it does however the build ends.
func Hold(ctx context.Context, in io.Reader, out io.Writer) error {
	if _, err := fmt.Fprintln(newLines(in, out), os.Getenv("SLURM_JOB_ID")); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel()
	}()
	<-ctx.Done()
	return nil
}

var errNotRunning = errors.New("is not running")

type allocation struct {
	id     string
	cpus   int
	nodes  []string
	holder *client // nil if the allocation is not ours
}

// allocate adopts the job that this process runs in, or else waits for a new one.
func allocate(ctx context.Context, request Request, program string) (*allocation, error) {
	a := &allocation{id: os.Getenv("SLURM_JOB_ID")}
	if a.id == "" {
		if err := a.request(ctx, request, program); err != nil {
			return nil, err
		}
	}
	if err := a.describe(ctx); err != nil {
		a.release()
		return nil, err
	}
	return a, nil
}

func (a *allocation) request(ctx context.Context, request Request, program string) (err error) {
	if a.holder, err = startClient(slices.Concat([]string{"salloc", "--quiet"}, request.flags(), []string{program, HoldCommand})); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { a.holder.stop(0) })()
	if _, err := fmt.Fscanln(newLines(a.holder.out, io.Discard), &a.id); err != nil {
		return fmt.Errorf("no allocation: %s", a.holder.stop(farewell))
	}
	return nil
}

func (request Request) flags() []string {
	// Without --no-kill, the loss of one node revokes them all.
	args := []string{"--no-kill", "--job-name=hipbuild"}
	if request.Partition != "" {
		args = append(args, "--partition="+request.Partition)
	}
	if request.Account != "" {
		args = append(args, "--account="+request.Account)
	}
	if request.Time != "" {
		args = append(args, "--time="+request.Time)
	}
	if request.Nodes > 0 {
		args = append(args, "--nodes="+strconv.Itoa(request.Nodes))
	}
	// Slurm's default is one CPU a node.
	if !slices.ContainsFunc(request.Args, countsCPUs) {
		args = append(args, "--exclusive")
	}
	return append(args, request.Args...)
}

func countsCPUs(arg string) bool {
	return slices.ContainsFunc([]string{"-n", "-c", "--ntasks", "--cpus-per-", "--mincpus", "--exclusive"},
		func(flag string) bool { return strings.HasPrefix(arg, flag) })
}

func (a *allocation) describe(ctx context.Context) error {
	words, err := a.query(ctx)
	if err != nil {
		return err
	}
	if a.cpus, err = strconv.Atoi(words[1]); err != nil {
		return fmt.Errorf("squeue gives job %s %q CPUs", a.id, words[1])
	}
	if a.nodes, err = ask(ctx, "scontrol", "show", "hostnames", words[2]); err == nil && len(a.nodes) == 0 {
		err = fmt.Errorf("job %s has no nodes", a.id)
	}
	return err
}

// query returns the job's state, CPU count and node list, if it can run steps.
func (a *allocation) query(ctx context.Context) ([]string, error) {
	words, err := ask(ctx, "squeue", "--noheader", "--states=all", "--jobs="+a.id, "--format=%T %C %N")
	if err != nil {
		return nil, fmt.Errorf("job %s: %w", a.id, err)
	}
	// The job of an array that has the array's own ID is listed with the rest.
	if i := slices.Index(words, "RUNNING"); i >= 0 && len(words) >= i+3 {
		return words[i : i+3], nil
	}
	return nil, fmt.Errorf("job %s %w", a.id, errNotRunning)
}

func (a *allocation) release() {
	if a.holder != nil {
		a.holder.stop(farewell)
	}
}

// ExpectedCPUs says how large the allocation is or will be, without joining the queue if Slurm can tell.
func (c *Cluster) ExpectedCPUs(ctx context.Context) int {
	if id := os.Getenv("SLURM_JOB_ID"); id != "" {
		if a := (&allocation{id: id}); a.describe(ctx) == nil {
			return a.cpus
		}
		return c.Slots()
	}
	var said bytes.Buffer
	trial := slices.Concat([]string{"srun", "--test-only"}, c.config.Request.flags(), []string{"true"})
	_, _ = process.Run(ctx, process.Command{Args: trial, Env: clientEnvironment(os.Environ()), Stderr: &said})
	if _, rest, found := strings.Cut(said.String(), " using "); found {
		var cpus int
		if _, err := fmt.Sscanf(rest, "%d processors", &cpus); err == nil && cpus > 0 {
			return cpus
		}
	}
	return c.Slots()
}
