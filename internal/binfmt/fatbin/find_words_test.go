package fatbin

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMissingFileIsNamedWithoutTheSystemCall(t *testing.T) {
	path := t.TempDir() + "/absent"
	_, opening := Open(path)
	for _, err := range []error{opening, Find(path)[0].Err} {
		assert.EqualError(t, err, path+": no such file or directory")
		assert.ErrorIs(t, err, fs.ErrNotExist)
	}
}
