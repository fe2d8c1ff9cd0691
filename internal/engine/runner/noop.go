package runner

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// The no-op record holds every question that the last good build asked of files and variables.
// While each keeps its answer, that build would come out the same. It names this machine's
// inodes, so it lies in the build folder or, without one, in the local cache alone.
//
// Its fields are its key, a replay, the paths of the delivered files, and the view's stamps.

// replay is what a build that delivers files does again, even when nothing changed.
type replay struct {
	Actions int
	Took    time.Duration
	Said    []member `json:",omitempty"`
}

type delivery struct {
	file Artifact
	path string
}

// Deliver writes a file once the build has succeeded, and anew in each repeat of it, since make
// judges by its time. Files are written in the order of the calls. It needs Options without a StateDir.
func (r *Runner) Deliver(a Artifact, path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deliveries = append(r.deliveries, delivery{a, r.Abs(path)})
}

func noOpKey(o Options) cache.Key {
	return keyOf(append([]string{"no-op", o.Cache.Identity(), o.Root, o.BuildDir}, o.Signature...)...)
}

func noOpFile(o Options) string { return filepath.Join(o.StateDir, "settled") }

// conclude delivers the files of a good build, and leaves its record.
func (r *Runner) conclude(ctx context.Context) error {
	o := r.options
	var stamps []string
	if o.Signature != nil {
		stamps = r.view.Stamps() // before the deliveries change their folders
	}
	var entry cache.Entry
	var paths []string
	for i, d := range r.deliveries {
		if err := os.Remove(d.path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if err := r.Write(ctx, d.file, d.path); err != nil {
			return err
		}
		if r.skipped != nil && (i >= len(r.skipped.files) || r.skipped.files[i].Blob != d.file.Blob) {
			r.noteMissedChange(d.path)
		}
		paths = append(paths, d.path)
		entry.Files = append(entry.Files, cache.File{Name: strconv.Itoa(i), Blob: d.file.Blob, Executable: d.file.Executable})
	}
	if o.Signature == nil || o.DryRun || r.mustRunAgain.Load() || paths != nil && len(r.warned) > 0 {
		return nil
	}
	again := replay{Took: total(r.records, (*Record).cost)}
	for _, record := range r.records {
		if paths == nil {
			break
		}
		if again.Actions++; record.Output != "" {
			again.Said = append(again.Said, member{Label: record.Label, Output: record.Output})
		}
	}
	encoded, _ := json.Marshal(again)
	key := noOpKey(o)
	fields := append([]string{key.String(), string(encoded), string(files.EncodeFields(paths))}, stamps...)
	if o.StateDir == "" {
		entry.Data = files.EncodeFields(fields)
		r.noteCacheError(o.Cache.PutLocal(key, entry))
	} else if err := files.WriteFields(noOpFile(o), fields); err != nil {
		r.Log().Warn("cannot write the no-op record", "error", err)
	}
	return nil
}

// noOp is a record that holds.
type noOp struct {
	replay
	paths []string
	files []cache.File
}

// findNoOp returns nil if anything has changed.
func findNoOp(o Options) *noOp {
	if o.Signature == nil || o.DryRun {
		return nil
	}
	key := noOpKey(o)
	var entry cache.Entry
	var fields []string
	if o.StateDir == "" {
		entry, _ = o.Cache.Get(key)
		fields = files.DecodeFields(entry.Data)
	} else {
		fields = files.ReadFields(noOpFile(o))
	}
	var again replay
	if len(fields) < 3 || fields[0] != key.String() || !o.Files.Hold(fields[3:]) || json.Unmarshal([]byte(fields[1]), &again) != nil {
		return nil
	}
	return &noOp{again, files.DecodeFields([]byte(fields[2])), entry.Files}
}

// repeat reports whether the files are delivered.
func (n *noOp) repeat(ctx context.Context, o Options) bool {
	for i, path := range n.paths {
		if info, err := os.Lstat(path); i >= len(n.files) || err == nil && !info.Mode().IsRegular() {
			return false
		}
		_ = os.Remove(path) // ext4 flushes a file that is renamed over another
		if o.Cache.CopyBlob(ctx, n.files[i].Blob, path, modeOf(n.files[i].Executable)) != nil {
			return false
		}
	}
	for range n.Actions {
		o.Cache.Count("hit")
	}
	for _, m := range n.Said {
		o.Observer.Finished(&Record{Label: m.Label, Status: Cached, Output: m.Output})
	}
	return true
}
