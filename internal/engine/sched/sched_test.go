package sched

import (
	"context"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func hold(t *testing.T, s *Scheduler, r Request) (release func()) {
	t.Helper()
	_, release, err := s.Acquire(t.Context(), r)
	require.NoError(t, err)
	return release
}

// admits reports whether r starts within a few polls.
func admits(t *testing.T, s *Scheduler, r Request) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*pollInterval)
	defer cancel()
	_, release, err := s.Acquire(ctx, r)
	if err == nil {
		release()
	}
	return err == nil
}

func TestHighestPriorityFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waiters = 20_000
		s := New(Options{Jobs: 1, Memory: 1})
		release := hold(t, s, Request{})
		var order []int
		for i := range waiters {
			go func() {
				priority := i * 7919 % waiters
				defer hold(t, s, Request{Priority: time.Duration(priority)})()
				order = append(order, priority)
			}()
		}
		synctest.Wait()
		release()
		synctest.Wait()
		require.Len(t, order, waiters)
		assert.IsDecreasing(t, order)
	})
}

func TestAdmission(t *testing.T) {
	for name, c := range map[string]struct {
		running []Request
		next    Request
		want    bool
	}{
		"a free core":               {[]Request{{}}, Request{}, true},
		"no free core":              {[]Request{{}, {}}, Request{}, false},
		"memory just fits":          {[]Request{{Memory: 60}}, Request{Memory: 40}, true},
		"memory does not fit":       {[]Request{{Memory: 60}}, Request{Memory: 41}, false},
		"too large, but none other": {nil, Request{Memory: 500}, true},
		"alone waits":               {[]Request{{}}, Request{Alone: true}, false},
		"alone keeps others out":    {[]Request{{Alone: true}}, Request{}, false},
	} {
		for _, where := range []string{"one process", "two processes"} {
			t.Run(name+"/"+where, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					options := Options{Jobs: 2, Memory: 100}
					first := New(options)
					second := first
					if where == "two processes" {
						options.SharedDir = t.TempDir()
						first, second = New(options), New(options)
					}
					defer first.Close()
					defer second.Close()
					var releases []func()
					for _, r := range c.running {
						releases = append(releases, hold(t, first, r))
					}
					assert.Equal(t, c.want, admits(t, second, c.next))
					for _, release := range releases {
						release()
						release()
					}
					assert.True(t, admits(t, second, c.next))
				})
			})
		}
	}
}

func TestSmallActionsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{Jobs: 4, Memory: 100})
		hold(t, s, Request{Memory: 50})
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _, _ = s.Acquire(ctx, Request{Memory: 90, Priority: time.Hour}) }()
		synctest.Wait()
		assert.False(t, admits(t, s, Request{Memory: 1}))
		cancel()
		assert.True(t, admits(t, s, Request{Memory: 1}))
	})
}

func TestCloseFailsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{Jobs: 1})
		defer hold(t, s, Request{})()
		time.AfterFunc(time.Second, s.Close)
		_, _, err := s.Acquire(t.Context(), Request{})
		assert.ErrorIs(t, err, ErrClosed)
	})
}

func TestLimitsOfCgroups(t *testing.T) {
	for name, c := range map[string]struct {
		files  map[string]string
		memory int64
		cores  int
	}{
		"version 2, set on an ancestor": {map[string]string{
			"proc/self/cgroup":                  "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/step/cpu.max":    "max 100000\n",
			"sys/fs/cgroup/job/memory.max":      "1000\n",
			"sys/fs/cgroup/job/cpu.max":         "250000 100000\n",
		}, 900, 3},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "50000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
		}, 1800, 1},
		"version 1, unlimited": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/\n2:cpu:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "-1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
		}, 9216, 64},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 10 kB\nMemFree: 1 kB\n")}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.memory, usableMemory(root), name)
		assert.Equal(t, c.cores, min(64, quotaCores(root)), name)
	}
}
