package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

type fixture struct {
	t           *testing.T
	root, cache string
	memo        string
	options     Options
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{t: t, root: t.TempDir(), cache: t.TempDir(), options: Options{Jobs: 2, Explain: true}}
}

func (f *fixture) write(name, content string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.root, name), []byte(content), 0o666))
	time.Sleep(15 * time.Millisecond) // so that it is older than the next action
}

func (f *fixture) read(name string) string {
	data, err := os.ReadFile(filepath.Join(f.root, name))
	require.NoError(f.t, err)
	return string(data)
}

func (f *fixture) try(build func(context.Context, *Runner) error) (Summary, error) {
	store, err := cache.Open(cache.Options{Dir: f.cache})
	require.NoError(f.t, err)
	defer store.Close()
	o := f.options
	o.Root, o.BuildDir, o.StateDir, o.Cache, o.Files = f.root, f.root+"/build", f.root+"/build/state", store, files.Open(f.memo)
	return Do(f.t.Context(), o, build)
}

// run returns the subjects of the actions that ran.
func (f *fixture) run(build func(context.Context, *Runner) error) (ran []string) {
	summary, err := f.try(build)
	require.NoError(f.t, err)
	for _, record := range summary.Records {
		if record.Status == Ran {
			ran = append(ran, record.Subject)
		}
	}
	return ran
}

// script is an action whose output is "$1", and which turns out to read the file "header".
func script(subject, text string, inputs ...Input) *Action {
	return &Action{
		Label: Label{Kind: Link, Subject: subject}, InProject: true, Inputs: inputs, Outputs: []string{"out"},
		Commands: [][]string{{"sh", "-c", text, subject, Work + "/out", Work}},
		Discover: func(string) (Consulted, error) {
			if !strings.Contains(text, "header") {
				return Consulted{}, nil
			}
			return Consulted{Sets: []Set{{Read: []string{"header"}}}}, nil
		},
	}
}

// chain takes the header's first byte, and doubles that into the file "result".
func chain(first string) func(context.Context, *Runner) error {
	return func(ctx context.Context, r *Runner) error {
		made, err := r.Group(ctx, Label{Kind: Compile}, []string{first}, nil, func(ctx context.Context) (map[string]Artifact, error) {
			result, err := r.Run(ctx, script("first", first))
			return result.Files, err
		})
		if err != nil {
			return err
		}
		result, err := r.Run(ctx, script("second", `cat "$2/in" "$2/in" >"$1"`, Input{Name: "in", File: made.Files["out"]}))
		if err != nil {
			return err
		}
		return r.Write(ctx, result.Files["out"], "result")
	}
}

const firstByte = `head -c1 header >"$1"`

func TestUnchangedOutputStopsTheRebuild(t *testing.T) {
	f := newFixture(t)
	f.write("header", "a1")
	assert.Equal(t, []string{"first", "second"}, f.run(chain(firstByte)))
	assert.Empty(t, f.run(chain(firstByte)))
	f.write("header", "a2")
	assert.Equal(t, []string{"first"}, f.run(chain(firstByte)))
	f.write("header", "b2")
	summary, err := f.try(chain(firstByte))
	require.NoError(t, err)
	assert.Equal(t, []string{"header changed"}, summary.Records[0].Reasons)
	assert.Equal(t, []string{"input in changed"}, summary.Records[1].Reasons)
	assert.Equal(t, "bb", f.read("result"))
	f.write("header", "a1")
	assert.Empty(t, f.run(chain(firstByte)))
	assert.Equal(t, "aa", f.read("result"))
}

func TestFileEditedDuringARunIsNotTrusted(t *testing.T) {
	f := newFixture(t)
	f.options.Signature = []string{"same"}
	editsOnce := chain(firstByte + `; [ -e edited ] || { touch edited; printf b >header; }`)
	f.write("header", "a")
	f.run(editsOnce)
	require.Equal(t, "aa", f.read("result"))
	f.run(editsOnce)
	assert.Equal(t, "bb", f.read("result"))
}

func TestSettledBuildIsSkipped(t *testing.T) {
	f := newFixture(t)
	f.options.Signature = []string{"one"}
	f.write("header", "a")
	f.run(chain(firstByte))
	errCalled := errors.New("called")
	called := func() bool {
		_, err := f.try(func(context.Context, *Runner) error { return errCalled })
		return errors.Is(err, errCalled)
	}
	assert.False(t, called())
	f.write("result", "xx")
	assert.True(t, called())
	f.write("result", "aa")
	assert.False(t, called())
	f.options.Signature = []string{"two"}
	assert.True(t, called())
}

func TestDamagedBlobIsMadeAgain(t *testing.T) {
	f := newFixture(t)
	f.write("header", "a")
	f.run(chain(firstByte))
	require.NoError(t, os.Remove(f.root+"/result"))
	damaged := 0
	require.NoError(t, filepath.Walk(f.cache, func(path string, _ os.FileInfo, err error) error {
		if data, _ := os.ReadFile(path); string(data) == "aa" {
			damaged++
			return errors.Join(os.Remove(path), os.WriteFile(path, []byte("zz"), 0o444))
		}
		return err
	}))
	require.Equal(t, 1, damaged)
	assert.Equal(t, []string{"second"}, f.run(chain(firstByte)))
	assert.Equal(t, "aa", f.read("result"))
}

func runAll(actions ...*Action) func(context.Context, *Runner) error {
	return func(ctx context.Context, r *Runner) error {
		return r.Parallel(ctx, len(actions), func(ctx context.Context, i int) error {
			_, err := r.Run(ctx, actions[i])
			return err
		})
	}
}

func TestFailureIsNotStoredAndKeepGoingBuildsTheRest(t *testing.T) {
	f := newFixture(t)
	f.options.KeepGoing = true
	both := runAll(script("flaky", `touch "$1"; echo words; [ -e mended ]`), script("sound", `sleep 0.1; touch "$1"`))
	_, err := f.try(both)
	var failure *Failure
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "words\n", failure.Output)
	f.write("mended", "")
	assert.Equal(t, []string{"flaky"}, f.run(both))
}

func always(f *Forked) Forker { return func(context.Context) (*Forked, error) { return f, nil } }

func TestRefusedShortcutFallsBackInSilence(t *testing.T) {
	f := newFixture(t)
	a := script("plain", `touch "$1"`)
	a.Shortcut = func(context.Context, *Action) (Forker, error) { return always(&Forked{}), nil }
	summary, err := f.try(func(ctx context.Context, r *Runner) error {
		r.fork = func(context.Context, snapshot.Task, string) (process.Outcome, []byte, error) {
			return process.Outcome{ExitCode: 1}, []byte("refused"), nil
		}
		return runAll(a)(ctx, r)
	})
	require.NoError(t, err)
	assert.Equal(t, Ran, summary.Records[0].Status)
	assert.Empty(t, summary.Records[0].Output)
	assert.False(t, summary.Records[0].Forked)
}

func TestKilledActionIsRetriedAlone(t *testing.T) {
	f := newFixture(t)
	ran := f.run(runAll(
		script("hungry", `[ -e killed ] || { until [ -e busy ]; do sleep 0.01; done; touch killed; kill -9 $$; }; [ ! -e busy ] && touch "$1"`),
		script("busy", `touch busy; until [ -e killed ]; do sleep 0.01; done; sleep 0.2; rm busy; touch "$1"`),
	))
	assert.Equal(t, []string{"busy", "hungry"}, ran)
}

// gate holds a build's only slot until every other action has queued.
type gate struct {
	silent
	queued sync.WaitGroup
}

func (g *gate) Queued(*Record) { g.queued.Done() }

func TestLongestRememberedPathStartsFirst(t *testing.T) {
	f := newFixture(t)
	g := &gate{}
	f.options.Jobs, f.options.Observer = 1, g
	past := newHistory(f.root+"/build/state", "")
	record := func(subject string, took time.Duration, deps ...*Record) *Record {
		return &Record{Label: Label{Kind: Link, Subject: subject}, Status: Ran, Duration: took, Deps: deps}
	}
	feeder := record("feeds a long one", time.Second)
	past.save([]*Record{record("short", 2*time.Second), record("long", 5*time.Second), feeder, record("fed", 9*time.Second, feeder)})

	holding := make(chan struct{})
	holder := script("holder", `touch "$1"`)
	holder.Before = func(string) error {
		close(holding)
		g.queued.Wait()
		time.Sleep(100 * time.Millisecond) // from queueing to the scheduler's heap
		return nil
	}
	g.queued.Add(4)
	ran := f.run(func(ctx context.Context, r *Runner) error {
		return r.Parallel(ctx, 2, func(ctx context.Context, i int) error {
			if i == 0 {
				return runAll(holder)(ctx, r)
			}
			<-holding
			return runAll(script("short", `touch "$1"`), script("long", `touch "$1"`), script("feeds a long one", `touch "$1"`))(ctx, r)
		})
	})
	assert.Equal(t, []string{"holder", "feeds a long one", "long", "short"}, ran)
}
