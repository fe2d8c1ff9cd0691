package process

import (
	"io"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

const tailSize = 4096

// killReport matches how clang, gcc, collect2 and nvcc say that a child got SIGKILL.
var killReport = lazyregexp.New(`unable to execute command: Killed|Killed signal terminated program|terminated with signal 9\b|died due to signal 9\b`)

// tail passes a stream on and keeps its end.
type tail struct {
	next io.Writer
	last []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.last = append(t.last, p[max(0, len(p)-tailSize):]...)
	t.last = t.last[max(0, len(t.last)-tailSize):]
	if t.next == nil {
		return len(p), nil
	}
	return t.next.Write(p)
}

func (t *tail) reportsKill() bool { return killReport.Match(t.last) }
