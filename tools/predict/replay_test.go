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

func ran(kind runner.Kind, duration time.Duration, deps ...*runner.Record) *runner.Record {
	return &runner.Record{Label: runner.Label{Kind: kind}, Status: runner.Ran, Start: time.Unix(1, 0), Duration: duration, Deps: deps}
}

func traceOf(t *testing.T, records ...*runner.Record) (path string) {
	var written bytes.Buffer
	require.NoError(t, trace.Write(&written, records))
	path = filepath.Join(t.TempDir(), "trace.json")
	require.NoError(t, os.WriteFile(path, written.Bytes(), 0o644))
	return path
}

func TestOneArchPredictsFour(t *testing.T) {
	front := ran(runner.FrontEnd, 2*time.Second)
	back := ran(runner.BackEnd, time.Minute, front)
	back.CPUTime = 8 * time.Second // on a busy machine
	bundle := ran(runner.Bundle, time.Second, back)
	host := ran(runner.Compile, 3*time.Second, bundle)
	front.Arch, back.Arch = "gfx90a", "gfx90a"
	var out bytes.Buffer
	require.NoError(t, run(&out, model{localCores: 1}, 4, []string{"2", "4"}, []string{traceOf(t, front, back, bundle, host)}))
	for _, line := range []string{
		"measured: 4 actions run, 3 of them fit for a node, and 0 hit; 14.0 s of work", "10 actions run, 9 of them fit for a node, and 0 hit; 47.0 s of work",
		"predicted with no cluster: 47.0 s", "predicted with 2 cluster cores: 27.0 s", "predicted with 4 cluster cores: 17.0 s", "every action: 17.0 s",
	} {
		assert.Contains(t, out.String(), line)
	}

	back.Arch = "gfx942"
	assert.ErrorContains(t, run(&out, model{localCores: 1}, 4, nil, []string{traceOf(t, front, back)}), "one arch")
}

func TestFourCompilesAndALink(t *testing.T) {
	link := ran(runner.Link, 3*time.Second)
	for range 4 {
		link.Deps = append(link.Deps, ran(runner.Compile, 10*time.Second))
	}
	actions, err := readTrace(traceOf(t, append([]*runner.Record{link}, link.Deps...)...))
	require.NoError(t, err)

	for cores, seconds := range map[int]float64{0: 43, 1: 47, 3: 25, 4: 14, 512: 14} {
		assert.Equal(t, seconds, model{clusterCores: cores, localCores: 1, overhead: time.Second}.replay(actions).Seconds(), "%d cores", cores)
	}
}
