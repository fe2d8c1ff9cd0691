package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/trace"
)

func TestFourCompilesAndALink(t *testing.T) {
	ran := func(kind runner.Kind, duration time.Duration) *runner.Record {
		return &runner.Record{Label: runner.Label{Kind: kind}, Status: runner.Ran, Start: time.Unix(1, 0), Duration: duration}
	}
	link := ran(runner.Link, 3*time.Second)
	for range 4 {
		link.Deps = append(link.Deps, ran(runner.Compile, 10*time.Second))
	}
	var written bytes.Buffer
	require.NoError(t, trace.Write(&written, append([]*runner.Record{link}, link.Deps...)))
	path := filepath.Join(t.TempDir(), "trace.json")
	require.NoError(t, os.WriteFile(path, written.Bytes(), 0o644))
	actions, err := readTrace(path)
	require.NoError(t, err)

	for cores, seconds := range map[int]float64{0: 43, 1: 47, 3: 25, 4: 14, 512: 14} {
		assert.Equal(t, seconds, model{clusterCores: cores, localCores: 1, overhead: time.Second}.replay(actions).Seconds(), "%d cores", cores)
	}
}
