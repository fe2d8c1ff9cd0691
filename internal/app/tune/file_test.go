package tune

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRecordKeepsWhatAPersonAddedToAnotherLine(t *testing.T) {
	const line = `{"version":1,"problem":"a","arch":"gfx90a","compute_units":104,"chiplets":1,"params":{"N":"1"},"seconds":1, "note":"by hand"}`
	path := filepath.Join(t.TempDir(), "k.tuning.jsonl")
	require.NoError(t, os.WriteFile(path, []byte(line), 0o666))
	require.NoError(t, Record(path, Winner{Problem: "b", Arch: "gfx90a", ComputeUnits: 104, Chiplets: 1, Params: Params{"N": "2"}}))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), line+"\n")
	assert.Contains(t, string(text), `"problem":"b"`)
}
