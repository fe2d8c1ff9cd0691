package launch

import (
	"cmp"
	"context"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
)

// What a launcher that waits for the cluster may take of this machine.
const (
	waitingMemory  = 64 << 20
	waitingCores   = 2
	waitingThreads = 24 // its shell too
)

// Cluster is one Slurm allocation, for all the launchers of a build.
type Cluster struct {
	Variable string // for their environment
	Jobs     int    // how many commands the build tool should run at once

	cluster *slurm.Cluster
	local   *sched.Scheduler
	stop    func()
}

// ShareCluster keeps the launchers' local work within localJobs, or else the
// cores. The context that it returns ends if Slurm refuses the allocation.
func ShareCluster(ctx context.Context, config slurm.Config, cacheOptions cache.Options, localJobs int) (context.Context, *Cluster, error) {
	store, err := cache.Open(cache.Options{Dir: cacheOptions.Dir})
	if err != nil {
		return ctx, nil, err
	}
	defer store.Close()
	ctx, cluster, err := slurm.Start(ctx, config)
	if err != nil {
		return ctx, nil, err
	}
	localJobs, memory := cmp.Or(localJobs, sched.Cores()), sched.UsableMemory()
	threads := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_NPROC, &threads)
	c := &Cluster{cluster: cluster, Jobs: jobsFor(cluster.ExpectedCPUs(ctx), localJobs, memory, threads.Cur)}
	c.local = sched.New(sched.Options{Jobs: localJobs, Memory: max(memory-int64(c.Jobs)*waitingMemory, memory/2), SharedDir: memoDir(store)})
	var address string
	if err = context.Cause(ctx); err == nil {
		address, c.stop, err = cluster.Share(ctx, c.local)
	}
	if err != nil {
		defer cluster.Close()
		return ctx, nil, cluster.Explain(err)
	}
	c.Variable = slurm.Variable + "=" + address
	return ctx, c, nil
}

// jobsFor gives each CPU a command, as far as half of the memory and of the user's threads hold their launchers.
func jobsFor(clusterCPUs, localJobs int, memory int64, threads uint64) int {
	room := min(uint64(memory)/2/waitingMemory, threads/2/waitingThreads)
	return max(localJobs, int(min(uint64(clusterCPUs+localJobs), room)))
}

// Close gives the allocation back. It returns the build's error, or Slurm's refusal if that was the cause.
func (c *Cluster) Close(err error) error {
	c.cluster.Close() // first, since a launcher's call may be waiting in Slurm's queue
	c.stop()
	c.local.Close()
	return c.cluster.Explain(err)
}

// guest is this launcher's way to its build's cluster, or nil.
var guest = sync.OnceValue(func() *slurm.Guest {
	address := os.Getenv(slurm.Variable)
	if address == "" {
		return nil
	}
	runtime.GOMAXPROCS(min(waitingCores, runtime.GOMAXPROCS(0))) // Go would start threads for each of a login node's cores
	return slurm.Join(address)
})

func useCluster(options *runner.Options) {
	if g := guest(); g != nil {
		options.Remote, options.ScratchDir = g, g.ScratchDir
	}
}

// awaitSlot holds back a command that runs outside the runner, where the build tool's -j counts the cluster's CPUs.
func (l *launcher) awaitSlot(ctx context.Context) (release func()) {
	if g := guest(); g != nil {
		if _, release, err := g.Acquire(ctx, sched.Request{Memory: slurm.UnknownMemory}); err == nil {
			return release
		}
	}
	return func() {}
}
