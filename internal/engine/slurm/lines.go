package slurm

import (
	"bytes"
	"encoding/base64"
	"io"
	"slices"
	"sync"
	"sync/atomic"
)

// srun forwards its task's output by the line, among whatever a site's task
// prolog prints. So bytes travel as lines of base64 behind a prefix.
const (
	linePrefix = "hipbuild-1 "
	lineBytes  = 48 << 10
)

// Slurm also cuts lines into pieces of 1 KiB, and sends those over TCP with
// Nagle's algorithm on. The second piece then waits 40 ms for the delayed ACK of
// the first, unless data goes the other way. So the reader of a partial line
// sends a nudge, and an empty line in answer frees the reader's own direction.
const nudge = "hipbuild-nudge\n"

// lines is a stream of bytes through srun, in both directions.
type lines struct {
	in       io.Reader
	buffer   []byte
	received []byte // the lines not yet decoded, of which the last may be partial
	decoded  []byte

	out     io.Writer
	writing sync.Mutex
	nudging atomic.Bool
}

func newLines(in io.Reader, out io.Writer) *lines {
	return &lines{in: in, out: out, buffer: make([]byte, 2*lineBytes)}
}

func (l *lines) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, lineBytes) {
		if err := l.writeLine(append(base64.StdEncoding.AppendEncode([]byte(linePrefix), chunk), '\n')); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (l *lines) writeLine(line []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_, err := l.out.Write(line)
	return err
}

// Read takes only whole lines, so one that was cut short is an error.
func (l *lines) Read(into []byte) (n int, err error) {
	for len(l.decoded) == 0 && err == nil {
		line, rest, whole := bytes.Cut(l.received, []byte("\n"))
		if !whole {
			err = l.receive()
			continue
		}
		l.received = rest
		if _, text, found := bytes.Cut(line, []byte(linePrefix)); found {
			l.decoded, err = base64.StdEncoding.AppendDecode(nil, text)
		} else if string(line)+"\n" == nudge {
			l.signal("\n")
		}
	}
	n = copy(into, l.decoded)
	l.decoded = l.decoded[n:]
	return n, err
}

func (l *lines) receive() error {
	if len(l.received) > 0 {
		l.signal(nudge)
	}
	n, err := l.in.Read(l.buffer)
	l.received = append(l.received, l.buffer[:n]...)
	return err
}

// signal never makes the reader wait for the writer.
func (l *lines) signal(line string) {
	if l.nudging.CompareAndSwap(false, true) {
		go func() {
			defer l.nudging.Store(false)
			_ = l.writeLine([]byte(line))
		}()
	}
}
