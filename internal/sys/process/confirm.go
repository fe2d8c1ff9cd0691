package process

import (
	"context"
	"errors"

	"github.com/hipbuild/hipbuild/cache"
)

// ErrRetry marks an Executor's error that another machine would not repeat.
// A lost machine may still be writing, so the job needs a new private folder.
var ErrRetry = errors.New("the job can run on another machine")

// ErrFailed is an Executor's error for a command that failed. The machine may be what is at fault.
var ErrFailed = errors.New("the command failed on another machine")

// AnyContent stands for the digest of a file that only has to exist. The zero digest says that there is no such file.
var AnyContent = cache.Digest{1}

// Confirmer is an Executor whose machines may see other files than this one.
type Confirmer interface {
	// Confirm checks that the files which a job turned out to read or look for, by
	// absolute path, are the same on its node. After an error its outputs are worthless.
	Confirm(ctx context.Context, node string, files map[string]cache.Digest) error
}
