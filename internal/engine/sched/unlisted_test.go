package sched

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnUnlistedActionHoldsUpNoOtherProcess(t *testing.T) {
	options := Options{Jobs: 1, SharedDir: t.TempDir()}
	parent, child := New(options), New(options)
	defer parent.Close()
	defer child.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, _, err := parent.Acquire(ctx, Request{Unlisted: true})
	require.NoError(t, err)
	_, _, err = child.Acquire(ctx, Request{})
	require.NoError(t, err)
}
