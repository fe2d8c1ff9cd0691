package runner

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// plant puts other content in the entry under a key.
func (f *fixture) plant(key cache.Key, content string) {
	store, err := cache.Open(cache.Options{Dir: f.cache})
	require.NoError(f.t, err)
	defer store.Close()
	entry, found := store.Get(key)
	require.True(f.t, found)
	entry.Files[0].Blob, err = store.PutBytes([]byte(content))
	require.NoError(f.t, err)
	require.NoError(f.t, store.Put(key, entry))
}

func TestAuditNamesAPlantedEntryAndReplacesIt(t *testing.T) {
	f := newFixture(t)
	f.write("header", "a")
	summary, err := f.try(chain(firstByte))
	require.NoError(t, err)
	f.options.Audit = true
	assert.Equal(t, []string{"first", "second"}, f.run(chain(firstByte)))

	f.plant(summary.Records[1].resultKey, "wrong")
	f.options.Audit = false
	f.run(chain(firstByte))
	require.Equal(t, "wrong", f.read("result"))

	f.options.Audit = true
	_, err = f.try(chain(firstByte))
	require.EqualError(t, err, "audit: link second: out from the cache differs from a plain run's")
	f.options.Audit = false
	assert.Empty(t, f.run(chain(firstByte)))
	assert.Equal(t, "aa", f.read("result"))
}

func TestAuditFindsAWrongShortcut(t *testing.T) {
	f := newFixture(t)
	f.options.Audit = true
	a := script("quick", `echo right >"$1"`)
	a.Shortcut = func(context.Context, *Action) (Forker, error) {
		return always(&Forked{Restore: func(_, output string) (string, error) { return output, nil }}), nil
	}
	_, err := f.try(func(ctx context.Context, r *Runner) error {
		r.fork = func(_ context.Context, _ snapshot.Task, work string) (process.Outcome, []byte, error) {
			return process.Outcome{}, nil, os.WriteFile(work+"/out", []byte("wrong"), 0o666)
		}
		return runAll(a)(ctx, r)
	})
	require.EqualError(t, err, "audit: link quick: out from its shortcut differs from a plain run's")
}

func TestAuditFindsWhatAGroupOrTheNoOpRecordLacks(t *testing.T) {
	for want, grouped := range map[string]bool{"audit: compile all: out from the cache": true, "result differs": false} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.options.Signature = []string{"same"}
			build := func(ctx context.Context, r *Runner) error {
				body := func(ctx context.Context) (map[string]Artifact, error) {
					unnoted, _ := os.ReadFile(f.root + "/unnoted")
					result, err := r.Run(ctx, script("echo", `echo `+string(unnoted)+` >"$1"`))
					return result.Files, err
				}
				var made Result
				var err error
				if grouped {
					made, err = r.Group(ctx, Label{Kind: Compile, Subject: "all"}, nil, nil, body)
				} else {
					made.Files, err = body(ctx)
				}
				if err != nil {
					return err
				}
				return r.Write(ctx, made.Files["out"], "result")
			}
			f.run(build)
			f.write("unnoted", "new")
			require.Empty(t, f.run(build))
			f.options.Audit = true
			_, err := f.try(build)
			require.ErrorContains(t, err, want)
			assert.Equal(t, "new\n", f.read("result"))
		})
	}
}
