package manifest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoErrorAboutTheRemoteCacheShowsItsPassword(t *testing.T) {
	for _, line := range []string{
		`remote = "bob:hunter2@host/hip"`, `remote = "https:/bob:hunter2@host"`, `remote = "htps://bob:a/hunter2@host"`,
		`remote = "host/hip?key=hunter2"`, `remote = https://bob:hunter2@host`, `remote = "bob:hunter2@host`,
		`remote = ["bob:hunter2@host"]`, `remot = "https://bob:a/hunter2@host"`, `remote = "https://host?key=hunter2" x`,
	} {
		path := filepath.Join(t.TempDir(), FileName)
		require.NoError(t, os.WriteFile(path, []byte("[project]\nname = 'p'\n[cache]\n"+line+"\n"), 0o666))
		_, err := Load(path, Options{})
		require.ErrorContains(t, err, FileName+":4:", line)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
