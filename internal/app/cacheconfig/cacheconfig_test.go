package cacheconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/manifest"
)

func TestAnAddressIsNoLocalFolder(t *testing.T) {
	for variable, key := range map[string]string{"https://me:secret@cache.invalid": "", "": "/project/https:/me:secret@cache.invalid"} {
		t.Setenv("HIPBUILD_CACHE_DIR", variable)
		_, err := Resolve(manifest.Cache{Dir: key})
		require.ErrorContains(t, err, "the local cache is a folder")
		assert.NotContains(t, err.Error(), "secret")
	}
}
