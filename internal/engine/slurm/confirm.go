package slurm

import (
	"context"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// sighting is a file as a node was found to have it.
type sighting struct {
	node, path string
	digest     cache.Digest
}

// Confirm asks a node only about the files that it has not shown before.
func (c *Cluster) Confirm(ctx context.Context, name string, files map[string]cache.Digest) error {
	unseen := map[string]cache.Digest{}
	for path, digest := range files {
		if _, seen := c.confirmed.Load(sighting{name, path, digest}); !seen {
			unseen[path] = digest
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	if c.ready() != nil || c.nodes[name] == nil {
		return errNoNodes
	}
	if _, err := c.ask(ctx, c.nodes[name], order{Job: process.Job{Verify: unseen}}); err != nil {
		return err
	}
	for path, digest := range unseen {
		c.confirmed.Store(sighting{name, path, digest}, true)
	}
	return nil
}
