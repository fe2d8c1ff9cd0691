package trace

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func ran(name string, start, seconds int64, deps ...*runner.Record) *runner.Record {
	return &runner.Record{
		Label:  runner.Label{Kind: runner.Compile, Subject: name},
		Status: runner.Ran, Start: time.Unix(100+start, 0), Duration: time.Duration(seconds) * time.Second, Deps: deps,
	}
}

func TestEventsHoldTimesLanesAndDependencies(t *testing.T) {
	a, b := ran(`a "1"`, 0, 2), ran("b", 1, 2)
	hit := &runner.Record{Status: runner.Cached}
	var out bytes.Buffer
	require.NoError(t, Write(&out, []*runner.Record{a, b, hit, ran("c", 3, 1, b, hit)}))

	type got struct {
		Ph      string
		TS, Dur int64
		Tid     int
		Args    struct{ Deps []int }
	}
	var file struct{ TraceEvents []got }
	require.NoError(t, json.Unmarshal(out.Bytes(), &file))
	deps := func(ids ...int) struct{ Deps []int } { return struct{ Deps []int }{append([]int{}, ids...)} }
	assert.Equal(t, []got{
		{"X", 0, 2e6, 1, deps()}, {"X", 1e6, 2e6, 2, deps()}, {"i", 0, 0, 0, deps()}, {"X", 3e6, 1e6, 1, deps(1, 2)},
	}, file.TraceEvents[4:]) // after the names of the process and three lanes
}

func TestCriticalPathIsLongestInTimeAndPassesThroughHits(t *testing.T) {
	slow := ran("slow", 0, 5)
	hit := &runner.Record{Status: runner.Cached, Duration: time.Hour, Deps: []*runner.Record{slow}}
	first := ran("first", 0, 2)
	second := ran("second", 2, 2, first)
	link := ran("link", 5, 1, second, hit)
	assert.Equal(t, []*runner.Record{slow, link}, CriticalPath([]*runner.Record{first, second, slow, hit, link}))
}

func TestEachNodeHasItsOwnLanes(t *testing.T) {
	remote := ran("b", 5, 1)
	remote.Node = "n1"
	lanes := Lanes([]*runner.Record{remote, ran("a", 0, 1)})
	require.Len(t, lanes, 2)
	assert.Equal(t, []string{"core 1", "n1 1"}, []string{lanes[0].Name, lanes[1].Name})
}
