package slurm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// simulate makes a cluster of real workers in this process, which call run in place of each job's commands.
func simulate(t testing.TB, nodes, cpus int, run func(context.Context, []process.Command)) *Cluster {
	c := &Cluster{config: Config{StateDir: t.TempDir()}, nodes: map[string]*node{}, ready: func() error { return nil }}
	for i := range nodes {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { _ = ours.Close() })
		w := &worker{cpus: cpus, run: func(ctx context.Context, commands []process.Command) (process.Outcome, int, error) {
			run(ctx, commands)
			return process.Outcome{}, 0, nil
		}}
		go w.serve(t.Context(), theirs, theirs)
		n := &node{name: fmt.Sprint("n", i), link: newCaller[order, completion](newLines(ours, ours))}
		require.NoError(t, n.greet(t.Context(), greeting{Witness: c.config.StateDir, MemoDir: c.config.StateDir}))
		c.nodes[n.name] = n
		c.pool.add(n)
	}
	return c
}

func share(t testing.TB, c *Cluster, localSlots int) (address string) {
	address, stop, err := c.Share(t.Context(), sched.New(sched.Options{Jobs: localSlots}))
	require.NoError(t, err)
	t.Cleanup(stop)
	return address
}

func jobNamed(name, work string) process.Job {
	return process.Job{Work: work, Commands: []process.Command{{Args: []string{name}}}}
}

func TestLaunchersKeep512SlotsBusy(t *testing.T) {
	const slots, jobs = 512, 1536
	var running atomic.Int64
	var overfull atomic.Bool
	finish := make(chan struct{})
	address := share(t, simulate(t, 8, slots/8, func(context.Context, []process.Command) {
		overfull.CompareAndSwap(false, running.Add(1) > slots)
		<-finish
		running.Add(-1)
	}), 1)
	var launchers errgroup.Group
	work := t.TempDir()
	for range jobs / 8 {
		guest := Join(address)
		for range 8 {
			launchers.Go(func() error {
				_, _, err := guest.Execute(t.Context(), jobNamed("compile", work))
				return err
			})
		}
	}
	for left := jobs; left > 0; left -= slots / 4 {
		testenv.Await(t, "every freed slot is filled", func() bool { return running.Load() == int64(min(left, slots)) })
		for range slots / 4 {
			finish <- struct{}{}
		}
	}
	require.NoError(t, launchers.Wait())
	assert.False(t, overfull.Load())
}

func TestTheMostUrgentJobStartsFirst(t *testing.T) {
	started := make(chan string)
	c := simulate(t, 1, 1, func(_ context.Context, commands []process.Command) { started <- commands[0].Args[0] })
	only, err := c.pool.take(t.Context(), 0, false)
	require.NoError(t, err)
	var jobs sync.WaitGroup
	for i, priority := range []time.Duration{1, 3, 2} {
		job := jobNamed(priority.String(), t.TempDir())
		job.Priority = priority
		jobs.Go(func() {
			_, at, err := c.Execute(t.Context(), job)
			assert.NoError(t, err)
			assert.Positive(t, at.Waited)
		})
		testenv.Await(t, "it waits", func() (waits bool) {
			c.pool.change(func() { waits = len(c.pool.waiting) > i })
			return waits
		})
	}
	c.pool.release(only)
	assert.Equal(t, []string{"3ns", "2ns", "1ns"}, []string{<-started, <-started, <-started})
	jobs.Wait()
}

func TestALauncherThatDiesFreesWhatItHeld(t *testing.T) {
	started, ended := make(chan struct{}), make(chan struct{})
	address := share(t, simulate(t, 1, 1, func(ctx context.Context, _ []process.Command) {
		close(started)
		<-ctx.Done()
		close(ended)
	}), 1)
	socket, _, _ := strings.Cut(address, ":")
	conn, err := net.Dial("unix", socket)
	require.NoError(t, err)
	link := newCaller[petition, verdict](conn)
	doomed := &Guest{connect: func() (*caller[petition, verdict], error) { return link, nil }}
	_, _, err = doomed.Acquire(t.Context(), sched.Request{})
	require.NoError(t, err)
	job := jobNamed("compile", t.TempDir())
	go func() { _, _, _ = doomed.Execute(t.Context(), job) }()
	<-started

	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	next := Join(address)
	_, _, err = next.Acquire(brief, sched.Request{})
	require.ErrorIs(t, err, context.DeadlineExceeded, "the one local slot is taken")

	require.NoError(t, conn.Close())
	<-ended
	for range 2 {
		_, release, err := next.Acquire(t.Context(), sched.Request{})
		require.NoError(t, err)
		release()
	}
}

func TestOnlyItsOwnUserIsServed(t *testing.T) {
	var ran atomic.Bool
	c := simulate(t, 1, 1, func(context.Context, []process.Command) { ran.Store(true) })
	ownUser = func() int { return os.Geteuid() + 1 }
	t.Cleanup(func() { ownUser = os.Geteuid })
	address := share(t, c, 1)
	job := jobNamed("compile", t.TempDir())

	_, _, err := Join(address).Execute(t.Context(), job)
	require.ErrorContains(t, err, "another user's")

	socket, _, _ := strings.Cut(address, ":")
	conn, err := net.Dial("unix", socket)
	require.NoError(t, err)
	defer conn.Close()
	_, _, err = newCaller[petition, verdict](conn).call(t.Context(), petition{Order: &order{Job: job}})
	require.Error(t, err)
	assert.False(t, ran.Load())
}

func TestLinesSurviveASitesChatter(t *testing.T) {
	data := bytes.Repeat([]byte("\x00\n\xff"), lineBytes)
	sent := bytes.NewBufferString("a prolog's line\nand half of one")
	_, err := newLines(nil, sent).Write(data)
	require.NoError(t, err)
	sent.WriteString(linePrefix + "Y3V0") // cut short
	received, err := io.ReadAll(newLines(sent, io.Discard))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(data, received))
}

// BenchmarkBusySlots measures the share of the time that 512 slots work, when each job takes a second.
func BenchmarkBusySlots(b *testing.B) {
	const slots, rounds, each = 512, 10, time.Second
	address := share(b, simulate(b, 8, slots/8, func(context.Context, []process.Command) { time.Sleep(each) }), 1)
	job := compilerLike(b)
	for b.Loop() {
		var launchers errgroup.Group
		for range slots {
			guest := Join(address)
			for range rounds {
				launchers.Go(func() error {
					_, _, err := guest.Execute(b.Context(), job)
					return err
				})
			}
		}
		require.NoError(b, launchers.Wait())
	}
	b.ReportMetric(100*float64(b.N)*rounds*each.Seconds()/b.Elapsed().Seconds(), "%-busy")
}
