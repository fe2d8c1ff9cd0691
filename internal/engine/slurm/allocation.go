package slurm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Request is what to ask Slurm for.
type Request struct {
	Partition string
	Account   string
	Nodes     int
	Time      string   // in Slurm's own format
	Args      []string // further arguments for salloc
}

// firstSpecialStep starts the IDs of the batch, extern and interactive steps,
// which hold no CPUs.
const firstSpecialStep = 0xfffffff0

type allocation struct {
	id    string
	cpus  int
	nodes []string
	// occupied is set when this process is itself a step, as under "srun --pty
	// bash". That step may hold every CPU, so ours must overlap it.
	occupied bool
	holder   *client // nil if the allocation is not ours
}

// allocate adopts the job that this process runs in, or else waits for a new one.
func allocate(ctx context.Context, request Request, program string) (*allocation, error) {
	a := &allocation{id: os.Getenv("SLURM_JOB_ID")}
	if a.id != "" {
		step, err := strconv.ParseUint(os.Getenv("SLURM_STEP_ID"), 10, 32)
		a.occupied = err == nil && step < firstSpecialStep
	} else if err := a.request(ctx, request, program); err != nil {
		return nil, err
	}
	if err := a.describe(ctx); err != nil {
		a.release()
		return nil, err
	}
	return a, nil
}

func (a *allocation) request(ctx context.Context, request Request, program string) (err error) {
	if a.holder, err = startClient(append(sallocArgs(request), program, HoldCommand)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { a.holder.stop(0) })()
	if receive(a.holder.out, &a.id) != nil {
		return fmt.Errorf("no allocation: %s", a.holder.stop(farewell))
	}
	return nil
}

func sallocArgs(request Request) []string {
	// Without --no-kill, the loss of one node revokes them all.
	args := []string{"salloc", "--quiet", "--no-kill", "--job-name=hipbuild"}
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
	return nil, fmt.Errorf("job %s is not running", a.id)
}

func (a *allocation) release() {
	if a.holder != nil {
		a.holder.stop(farewell)
	}
}
