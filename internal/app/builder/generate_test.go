package builder

import (
	"io"
	"os"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
)

// generate runs the project's generators, which needs no compiler.
func generate(t *testing.T) error {
	w, err := workspace.Open(t.Context(), workspace.Options{Stderr: io.Discard, Log: hclog.NewNullLogger()})
	require.NoError(t, err)
	defer w.Close()
	return Builder{w}.runGenerators(t.Context(), []string{"pair"})
}

func TestAGeneratorReplacesAllItsOutputsOrNone(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HIPBUILD_CACHE_DIR", t.TempDir())
	write := func(name, text string) { require.NoError(t, os.WriteFile(name, []byte(text), 0o666)) }
	outputs := func() string {
		a, _ := os.ReadFile("a")
		b, _ := os.ReadFile("b")
		return string(a) + "|" + string(b)
	}
	write("hipbuild.toml", `project.gpus = "mi210"
target.api.kind = "headers"
generate.pair = { command = ["sh", "pair.sh"], inputs = ["pair.sh"], outputs = ["a", "b"] }`)

	write("pair.sh", "printf half > a; exit 1")
	require.Error(t, generate(t))
	assert.NoFileExists(t, "a")

	write("b", "1")
	write("pair.sh", "printf 1 > a; printf 1 > b")
	require.NoError(t, generate(t), "a checked-in output is replaced by its equal")

	write("b", "edited")
	write("pair.sh", "printf 2 > a; printf 2 > b")
	require.ErrorContains(t, generate(t), "b has changed since hipbuild wrote it")
	assert.Equal(t, "1|edited", outputs())

	require.NoError(t, os.Remove("b"))
	require.NoError(t, generate(t))
	assert.Equal(t, "2|2", outputs())
}
