package remote

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// spend makes requests one after another on a simulated clock, until patience runs out.
func spend(t *testing.T, requests int, latency time.Duration, bytesPerSecond int64, background, closing bool) (took time.Duration, gaveUp bool) {
	synctest.Test(t, func(*testing.T) {
		exhausted := make(chan struct{})
		p := &patience{left: Budget, requests: map[*request]struct{}{}, closing: closing, exhausted: func() { close(exhausted) }}
		const step = 7 * time.Millisecond
		start := time.Now()
		for i := 0; i < requests && !gaveUp; i++ {
			end := p.begin(background)
			for waited := time.Duration(0); waited < latency && !gaveUp; waited += step {
				select {
				case <-exhausted:
					gaveUp = true
				case <-time.After(step):
					p.moved.Add(int64(float64(bytesPerSecond) * step.Seconds()))
				}
			}
			end()
		}
		took = time.Since(start)
		time.Sleep(2 * tick) // for the watcher to leave
	})
	return took, gaveUp
}

func TestASlowServerCostsLessThanFiveSeconds(t *testing.T) {
	for _, latency := range []time.Duration{200 * time.Millisecond, 300 * time.Millisecond, time.Second, time.Hour} {
		for _, upload := range []bool{false, true} {
			took, gaveUp := spend(t, 1000, latency, 10_000, upload, upload)
			assert.True(t, gaveUp)
			assert.Less(t, took, 4*time.Second, "with answers after %v", latency)
		}
	}
}

func TestWhatHoldsNothingUpIsFree(t *testing.T) {
	_, gaveUp := spend(t, 500, 100*time.Millisecond, 0, false, false)
	assert.False(t, gaveUp, "many prompt answers")
	_, gaveUp = spend(t, 1, time.Minute, 1<<20, false, false)
	assert.False(t, gaveUp, "a large transfer")
	_, gaveUp = spend(t, 1, time.Minute, 0, true, false)
	assert.False(t, gaveUp, "a slow upload beside the compiles")
}
