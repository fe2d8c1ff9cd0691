package files

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// smallFile is the size up to which a file is hashed or searched in passing.
const smallFile = 1 << 20

// RunFolderPrefix starts the name of the TMPDIR that Run gives a command.
const RunFolderPrefix = "hipbuild-ask-"

// Run runs a command whose answer will be remembered, and depends on all that it is seen
// to consult. The paths in the outcome are absolute. c.Env must be set.
func (v *View) Run(ctx context.Context, c process.Command) (process.Outcome, error) {
	temp, err := os.MkdirTemp("", RunFolderPrefix)
	if err != nil {
		return process.Outcome{}, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	start := MomentOf(temp)
	c.Observe, c.Env = process.Fully, append(slices.Clip(c.Env), "TMPDIR="+temp, observe.NoPythonCaches)
	outcome, err := process.Run(ctx, c)
	if err == nil && outcome.ExitCode != 0 && outcome.Seen.Hindered {
		seen := outcome.Seen
		c.Observe = process.Unobserved
		outcome, err = process.Run(ctx, c)
		outcome.Seen = seen
	}
	dir, _ := filepath.Abs(c.Dir)
	for i := range outcome.Seen.Accesses {
		a := &outcome.Seen.Accesses[i]
		if !filepath.IsAbs(a.Path) {
			a.Path = dir + "/" + a.Path
		}
		if a.Use&observe.Written == 0 && !observe.DescribesMachine(a.Path) && !v.dependOn(*a, start) {
			v.note(askStat, a.Path, unreliable)
		}
	}
	return outcome, err
}

// dependOn reports whether the path is still as the command found it.
func (v *View) dependOn(a observe.Access, start Moment) bool {
	if a.Target != "" && v.Link(a.Path) != a.Target || a.Use&observe.Listed != 0 && !slices.Equal(v.Names(a.Path), a.Names) {
		return false
	}
	switch n := v.node(a.Path); {
	case a.Mode&syscall.S_IFMT != syscall.S_IFREG || a.Use&(observe.Read|observe.Inspected) == 0:
		v.Exists(a.Path)
	case n.stat.size > smallFile:
		v.Touch(a.Path)
	default:
		if _, err := v.Digest(a.Path); err == nil && !v.HeldSince(a.Path, start) {
			return false
		}
	}
	return v.Inode(a.Path) == a.Inode
}

// Text returns the content of a small file that is no compiled program or library, or nil.
func (v *View) Text(path string) []byte {
	if s := v.node(path).stat; s.mode&syscall.S_IFMT != syscall.S_IFREG || s.size > smallFile {
		return nil
	}
	text, _ := v.ReadFile(path)
	if bytes.HasPrefix(text, []byte("\x7fELF")) || bytes.HasPrefix(text, []byte("!<arch>")) {
		return nil
	}
	return text
}
