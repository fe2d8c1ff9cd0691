package launch

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// A receipt is to a command what the no-op record is to a build: every question
// that its last run here asked of files and variables, and what it then wrote
// and said. While the answers hold, the command is repeated without the runner.
// It names this machine's inodes, and so never leaves the local cache.

const receiptVersion = "launch receipt 1"

// receipt is the part of one that is not stamps.
type receipt struct {
	Paths   []string // of the entry's files, which are named by their position here
	Actions int
	Said    []said `json:",omitempty"`
}

type said struct {
	runner.Label
	Output string
}

func (l *launcher) receiptKey() cache.Key {
	fields := slices.Concat([]string{receiptVersion, l.view.Self(), l.dir, l.options.BaseDir}, l.expanded)
	return cache.Key(cache.Sum(files.EncodeFields(fields)))
}

// keepReceipt takes the files in the order that they were written.
func (l *launcher) keepReceipt(summary runner.Summary, stamps []string, written []output) {
	var entry cache.Entry
	head := receipt{Actions: len(summary.Records)}
	for i, o := range written {
		head.Paths = append(head.Paths, o.path)
		entry.Files = append(entry.Files, cache.File{Name: strconv.Itoa(i), Blob: o.file.Blob, Executable: o.file.Executable})
	}
	for _, record := range summary.Records {
		if record.Output != "" {
			head.Said = append(head.Said, said{record.Label, record.Output})
		}
	}
	// JSON would mangle a name that is not UTF-8.
	encoded, err := json.Marshal(head)
	var back receipt
	if err != nil || json.Unmarshal(encoded, &back) != nil || !slices.Equal(back.Paths, head.Paths) {
		return
	}
	entry.Data = files.EncodeFields(append([]string{string(encoded)}, stamps...))
	_ = l.cache.PutLocal(l.receiptKey(), entry) // the cache warns, and the next run takes the long way
}

// repeat reports whether a receipt held and its files are written.
func (l *launcher) repeat(ctx context.Context) bool {
	entry, found := l.cache.Get(l.receiptKey())
	fields := files.DecodeFields(entry.Data)
	var head receipt
	if !found || len(fields) == 0 || !l.view.Hold(fields[1:]) || json.Unmarshal([]byte(fields[0]), &head) != nil {
		return false
	}
	for i, path := range head.Paths {
		at := slices.IndexFunc(entry.Files, func(f cache.File) bool { return f.Name == strconv.Itoa(i) })
		if at < 0 || checkOutput(path) != nil {
			return false
		}
		mode := fs.FileMode(0o666)
		if entry.Files[at].Executable {
			mode = 0o777
		}
		_ = os.Remove(path) // ext4 flushes a file that is renamed over another
		if l.cache.CopyBlob(ctx, entry.Files[at].Blob, path, mode) != nil {
			return false
		}
	}
	for range head.Actions {
		l.cache.Count("hit")
	}
	for _, s := range head.Said {
		l.progress.Finished(&runner.Record{Label: s.Label, Status: runner.Cached, Output: s.Output})
	}
	return true
}
