package runner

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
)

func TestInputIsReadInPlaceOnlyWhileItIsSound(t *testing.T) {
	f := newFixture(t)
	f.memo = t.TempDir()
	use := func(name string) string {
		f.run(func(ctx context.Context, r *Runner) error {
			made, err := r.Run(ctx, script("make", `printf good >"$1"`))
			if err != nil {
				return err
			}
			in := Input{Name: name, File: made.Files["out"], InPlace: true}
			used, err := r.Run(ctx, script(name, `cd "$2"; cat "$0" >out; [ ! -L "$0" ] || printf ' linked' >>out`, in))
			if err != nil {
				return err
			}
			return r.Write(ctx, used.Files["out"], "result")
		})
		return f.read("result")
	}
	damage := func() {
		c, err := cache.Open(cache.Options{Dir: f.cache})
		require.NoError(t, err)
		path, _ := c.LocalPath(cache.Sum([]byte("good")))
		require.NoError(t, c.Close())
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.WriteFile(path, []byte("evil"), 0o666))
	}
	assert.Equal(t, "good", use("just made"))
	damage()
	assert.Equal(t, "good", use("damaged before its checksum is known"))
	assert.Equal(t, "good linked", use("cached"))
	damage()
	assert.Equal(t, "good", use("damaged after"))
}
