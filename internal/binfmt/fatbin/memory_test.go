package fatbin

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReadingAMappedFileLeavesLittleOfItResident(t *testing.T) {
	module := append([]byte(spirvMagic), make([]byte, 16)...)
	module = append(module, bytes.Repeat([]byte("\x00\x00\x01\x00"), 1<<18)...) // every OpNop is read
	bundle, err := Bundle{Entries: []Entry{{"hip-spirv64-amd-amdhsa--amdgcnspirv", module}}}.Encode()
	require.NoError(t, err)
	path := t.TempDir() + "/large"
	require.NoError(t, os.WriteFile(path, bytes.Repeat(bundle, 32), 0o600))

	require.NoError(t, WithMapped(path, func(data []byte) error {
		file, err := read(data, nil, data)
		require.NoError(t, err)
		assert.Len(t, file.Modules, 32)
		mappings, err := os.ReadFile("/proc/self/smaps")
		kiB, _ := strconv.Atoi(string(regexp.MustCompile(regexp.QuoteMeta(path) + `(?s).*?Rss: +(\d+)`).FindSubmatch(mappings)[1]))
		assert.Less(t, kiB, 4<<10)
		return err
	}))
}
