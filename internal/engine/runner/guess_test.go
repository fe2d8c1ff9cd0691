package runner

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func guessScript(ctx context.Context, r *Runner, subject, text string) *Guess {
	return r.Guess(ctx, func(ctx context.Context) (Result, error) { return r.Run(ctx, script(subject, text)) })
}

func TestAConfirmedGuessCountsAsAnyAction(t *testing.T) {
	f := newFixture(t)
	build := func(ctx context.Context, r *Runner) error {
		made, err := r.Group(ctx, Label{Kind: Compile}, nil, nil, func(ctx context.Context) (map[string]Artifact, error) {
			guess := guessScript(ctx, r, "early", firstByte)
			<-guess.done
			result, err := guess.Confirm()
			return result.Files, err
		})
		require.NoError(t, err)
		return r.Write(ctx, made.Files["out"], "result")
	}
	for _, header := range []string{"a", "b"} {
		f.write("header", header)
		assert.Equal(t, []string{"early"}, f.run(build))
		assert.Equal(t, header, f.read("result"))
	}
}

func TestAGuessFailsTheBuildOnlyOnceConfirmed(t *testing.T) {
	f := newFixture(t)
	build := func(confirm bool) func(context.Context, *Runner) error {
		return func(ctx context.Context, r *Runner) error {
			guess := guessScript(ctx, r, "early", "echo wrong; exit 1")
			defer guess.Drop()
			<-guess.done
			if _, err := r.Run(ctx, script("other", `: >"$1"`)); err != nil || !confirm {
				return err
			}
			_, err := guess.Confirm()
			return err
		}
	}
	summary, err := f.try(build(false))
	require.NoError(t, err)
	assert.Len(t, summary.Records, 1)

	summary, err = f.try(build(true))
	require.ErrorContains(t, err, "early failed")
	assert.Equal(t, "wrong\n", summary.Records[1].Output)
}

func TestADroppedGuessEndsAndItsActionCanStillRun(t *testing.T) {
	f := newFixture(t)
	const slowAtFirst = `if mkdir begun; then sleep 600; fi; : >"$1"`
	assert.Equal(t, []string{"late"}, f.run(func(ctx context.Context, r *Runner) error {
		guess := guessScript(ctx, r, "early", slowAtFirst)
		require.Eventually(t, func() bool {
			found, _ := filepath.Glob(f.root + "/begun")
			return found != nil
		}, time.Minute, time.Millisecond)
		guess.Drop()
		_, err := r.Run(ctx, script("late", slowAtFirst))
		return err
	}))
}
