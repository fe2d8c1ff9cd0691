package files

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStampsNoticeEveryChange(t *testing.T) {
	write := func(name, text string) func(string) error {
		return func(dir string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644) }
	}
	for name, c := range map[string]struct {
		change func(dir string) error
		holds  bool
	}{
		"nothing":                   {func(string) error { return nil }, true},
		"the same content again":    {write("in/a.h", "one"), true},
		"content of the same size":  {write("in/a.h", "two"), false},
		"a name that was not found": {write("in/b.h", ""), false},
		"a dangling link's target":  {write("out/target", ""), false},
		"a missing folder":          {func(dir string) error { return os.Mkdir(dir+"/in/sub", 0o777) }, false},
		"a file that is gone":       {func(dir string) error { return os.Remove(dir + "/in/a.h") }, false},
		"a name in a listed folder": {write("listed/new", ""), false},
		"a variable":                {func(string) error { return os.Setenv("STAMPED", "2") }, false},
	} {
		// Stats stand only for what is old, which all is when seen from an hour ahead.
		for _, ahead := range []time.Duration{0, 10 * time.Second, time.Hour} {
			t.Run(name, func(t *testing.T) {
				t.Setenv("STAMPED", "1")
				dir := t.TempDir()
				require.NoError(t, os.Mkdir(dir+"/in", 0o777))
				require.NoError(t, os.Mkdir(dir+"/out", 0o777))
				require.NoError(t, os.Mkdir(dir+"/listed", 0o777))
				require.NoError(t, write("in/a.h", "one")(dir))
				require.NoError(t, os.Symlink("../out/target", dir+"/in/link.h"))
				v := Open("")
				_, err := v.Digest(dir + "/in/a.h")
				require.NoError(t, err)
				for _, name := range []string{"a.h", "b.h", "c.h", "link.h", "sub/d.h"} {
					v.Exists(dir + "/in/" + name)
				}
				v.List(dir + "/listed")
				v.Getenv("STAMPED")
				stamps := v.stamps(time.Now().Add(ahead), quiet, nil)
				if ahead > 0 {
					assert.NotContains(t, stamps, dir+"/in/c.h")
					time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
				}
				require.NoError(t, c.change(dir))
				assert.Equal(t, c.holds, Open("").Hold(stamps))
				if c.holds && ahead < time.Minute {
					require.NoError(t, write("in/unrelated", "")(dir))
					assert.True(t, Open("").Hold(stamps), "a young folder may be one that builds write to")
				}
			})
		}
	}
}
