package slurm

import (
	"context"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache"
)

// sighting is a file as a node was found to have it.
type sighting struct {
	node, path string
	digest     cache.Digest
}

// Confirm costs a step only for files that node has not shown before, so in
// practice once a node for the toolchain's headers.
func (c *Cluster) Confirm(ctx context.Context, node string, files map[string]cache.Digest) error {
	unseen := map[string]cache.Digest{}
	for path, digest := range files {
		if _, seen := c.confirmed.Load(sighting{node, path, digest}); !seen && !c.isShared(path) {
			unseen[path] = digest
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	if _, err := c.step(ctx, &seat{node}, order{Verify: unseen}); err != nil {
		return err
	}
	for path, digest := range unseen {
		c.confirmed.Store(sighting{node, path, digest}, true)
	}
	return nil
}

// isShared is true of a project's file on the file system that steps have
// shown to be shared. Checking each source would double the number of steps.
func (c *Cluster) isShared(path string) bool {
	var file, state unix.Stat_t
	return c.config.Root != "" && strings.HasPrefix(filepath.Clean(path), c.config.Root+"/") &&
		unix.Stat(path, &file) == nil && unix.Stat(c.config.StateDir, &state) == nil && file.Dev == state.Dev
}
