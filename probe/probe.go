// Package probe finds the GPUs of a machine or cluster.
package probe

import (
	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Host answers a probe's questions about variables, programs and files, so that
// a caller can tell when the result is out of date. nil asks this process's own.
type Host interface {
	Getenv(name string) string
	LookupEnv(name string) (string, bool)
	LookPath(name string) (string, bool)
	List(dir string) []string
	Digest(path string) (cache.Digest, error)
}

// remember keeps a tool's answer between processes, where the host is a view that can.
func remember(host Host, key []string, ask func(Host) (Survey, error)) (Survey, error) {
	if view, ok := host.(*files.View); ok {
		return files.Remember(view, key, func(view *files.View) (Survey, error) { return ask(view) })
	}
	return ask(host)
}
