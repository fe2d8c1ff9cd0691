package remote

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// traffic is a build's requests, one after another.
type traffic struct {
	requests            int
	latency             time.Duration
	bytesPerSecond      int64
	background, closing bool
	earned, spares      time.Duration // before the first request, and by each
}

// play runs on a simulated clock, until the budget is exhausted.
func (tr traffic) play(t *testing.T) (took time.Duration, gaveUp bool) {
	synctest.Test(t, func(*testing.T) {
		exhausted := make(chan struct{}, 2)
		b := newWaitBudget(Budget, func(error) { exhausted <- struct{}{} })
		b.closing = tr.closing
		b.spend(-tr.earned)
		const step = 7 * time.Millisecond
		start := time.Now()
		for i := 0; i < tr.requests && !gaveUp; i++ {
			end := b.begin(tr.background)
			for waited := time.Duration(0); waited < tr.latency && !gaveUp; waited += step {
				select {
				case <-exhausted:
					gaveUp = true
				case <-time.After(step):
					b.moved.Add(int64(float64(tr.bytesPerSecond) * step.Seconds()))
				}
			}
			end()
			b.spend(-tr.spares)
		}
		took = time.Since(start)
		time.Sleep(2 * tick) // for the watcher to leave
	})
	return took, gaveUp
}

func TestASlowServerCostsLessThanFiveSeconds(t *testing.T) {
	for _, latency := range []time.Duration{400 * time.Millisecond, time.Second, time.Hour} {
		for _, upload := range []bool{false, true} {
			took, gaveUp := traffic{requests: 1000, latency: latency, bytesPerSecond: 10_000, background: upload, closing: upload}.play(t)
			assert.True(t, gaveUp)
			assert.Less(t, took, 4*time.Second, "with answers after %v", latency)
		}
	}
}

func TestEarlierHitsDoNotExcuseAHang(t *testing.T) {
	took, gaveUp := traffic{requests: 1, latency: time.Hour, bytesPerSecond: 100, earned: 24 * time.Hour}.play(t)
	assert.True(t, gaveUp)
	assert.Less(t, took, 4*time.Second)
}

func TestARemoteIsGivenUpOnlyIfBuildingIsFaster(t *testing.T) {
	for name, c := range map[string]struct {
		traffic
		givenUp bool
	}{
		"many answers from far away":        {traffic{requests: 500, latency: 220 * time.Millisecond}, false},
		"a large transfer":                  {traffic{requests: 1, latency: time.Minute, bytesPerSecond: 1 << 20}, false},
		"a slow upload beside the compiles": {traffic{requests: 1, latency: time.Minute, background: true}, false},
		"late hits of long compiles":        {traffic{requests: 200, latency: 2 * time.Second, spares: 3 * time.Second}, false},
		"late hits of short compiles":       {traffic{requests: 200, latency: 2 * time.Second, spares: time.Second}, true},
		"a thin line, for a long compile":   {traffic{requests: 1, latency: 20 * time.Second, bytesPerSecond: 100_000, earned: time.Minute}, false},
		"a thin line, for a short compile":  {traffic{requests: 1, latency: 20 * time.Second, bytesPerSecond: 100_000, earned: time.Second}, true},
	} {
		_, gaveUp := c.play(t)
		assert.Equal(t, c.givenUp, gaveUp, name)
	}
}
