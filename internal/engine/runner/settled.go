package runner

import (
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// The no-op record holds every question that the last good build asked of the
// file system, those about its own outputs included. If each still has its
// answer, that build would come out the same.

func settledFile(o Options) string { return filepath.Join(o.StateDir, "settled") }

func settledKey(o Options) string {
	fields := append([]string{keyVersion, o.Files.Self(), o.Root, o.BuildDir}, o.Signature...)
	return cache.Sum(files.EncodeFields(fields)).String()
}

func keepsSettledRecord(o Options) bool { return o.Signature != nil && o.StateDir != "" && !o.DryRun }

func isSettled(o Options) bool {
	if !keepsSettledRecord(o) {
		return false
	}
	fields := files.ReadFields(settledFile(o))
	return len(fields) > 0 && fields[0] == settledKey(o) && o.Files.Unchanged(fields[1:])
}

func (r *Runner) recordSettled() {
	if !keepsSettledRecord(r.options) {
		return
	}
	fields := append([]string{settledKey(r.options)}, r.view.Notes()...)
	if err := files.WriteFields(settledFile(r.options), fields); err != nil {
		r.Log().Warn("cannot write the no-op record", "error", err)
	}
}
