package slurm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/gob"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// The build and its steps talk through srun's standard streams, one message a
// line. The prefix tells them from whatever a site's task prolog prints. They
// are gob, since JSON would change arguments that are not UTF-8.
const messagePrefix = "hipbuild-step-1 "

// order is what a step is to do.
type order struct {
	Commands []command
	Work     string
	Inputs   listing
	Verify   map[string]cache.Digest
	MemoDir  string
}

type command struct {
	Args, Env []string
	Dir       string
}

// report comes from a step when it starts, as a heartbeat, and when it is done.
type report struct {
	Node       string
	Completion *completion
}

// completion is the only proof that a step did its work: srun's exit status
// can be zero after the loss of a node.
type completion struct {
	Differs string // the first file of Verify that is not the same there
	Unfit   string // another reason why this node must not be used
	Outcome process.Outcome
	Streams []streams // of each command that ran
	Outputs listing
}

type streams struct{ Stdout, Stderr []byte }

func send(w io.Writer, message any) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(message); err != nil {
		return err
	}
	_, err := w.Write(append(base64.StdEncoding.AppendEncode([]byte(messagePrefix), encoded.Bytes()), '\n'))
	return err
}

// receive takes only whole lines, so a message that was cut short is an error.
func receive(r *bufio.Reader, message any) error {
	for {
		line, err := r.ReadBytes('\n')
		if err != nil {
			return err
		}
		if _, text, found := bytes.Cut(line, []byte(messagePrefix)); found {
			return gob.NewDecoder(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(text))).Decode(message)
		}
	}
}

// listing holds the size of each file in a folder, by its path.
type listing map[string]int64

// visibleWithin is how long a network file system may take to show what
// another machine has written and closed.
const visibleWithin = 3 * time.Second

// list opens each file, as that makes an NFS client ask the server afresh.
func list(dir string) (listing, error) {
	files := listing{}
	return files, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		files[path], err = f.Seek(0, io.SeekEnd)
		return err
	})
}

// await waits until this machine sees in dir what another one listed.
func (want listing) await(ctx context.Context, dir string) error {
	deadline := time.Now().Add(visibleWithin)
	for {
		have, err := list(dir)
		for path, size := range want {
			if found, ok := have[path]; !ok || found != size {
				err = fmt.Errorf("%s is missing or has another size", path)
			}
		}
		if err == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(visibleWithin / 100)
	}
}
