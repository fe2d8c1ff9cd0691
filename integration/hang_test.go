package integration

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestAPipeAsAnInputIsRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"hipbuild.toml", "main.c", "value.in", "value.h"} {
		p := testenv.New(t, smallProject, testenv.SharedCache())
		p.Replace("hipbuild.toml", "outputs =", "inputs = [\"value.in\"]\noutputs =")
		require.NoError(t, os.RemoveAll(p.Path(name)))
		require.NoError(t, syscall.Mkfifo(p.Path(name), 0o666))
		result := p.Run("build")
		assert.NotZero(t, result.Exit, name)
		assert.Contains(t, result.Stderr, name)
	}
}

func TestASignalEndsACommandThatWaitsInASystemCall(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, smallProject, testenv.SharedCache())
	require.NoError(t, syscall.Mkfifo(p.Path("nobody-reads"), 0o666))
	build := p.Command(testenv.Binary(t), "build", "--trace", "nobody-reads")
	require.NoError(t, build.Start())
	testenv.Await(t, "the build", func() bool {
		_, err := os.Stat(p.Path("build/release/bin/p"))
		return err == nil
	})
	require.NoError(t, build.Process.Signal(syscall.SIGTERM))
	require.Error(t, build.Wait())
	assert.Equal(t, 128+int(syscall.SIGTERM), build.ProcessState.ExitCode())
}
