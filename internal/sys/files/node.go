package files

import (
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

// settleTime is how old a file must be before its stat stands for its content.
// A second write within one tick of the file system's clock leaves the same
// stat, and the coarsest clocks tick every two seconds.
const settleTime = 2 * time.Second

// stat is what any change of a file alters. No program can set ctime back.
type stat struct {
	device, inode      uint64
	size, mtime, ctime int64
	mode               uint32
}

func statOf(path string) stat {
	var s syscall.Stat_t
	err := syscall.Stat(path, &s)
	for err == syscall.EINTR {
		err = syscall.Stat(path, &s)
	}
	if err != nil {
		return stat{}
	}
	return stat{s.Dev, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), s.Mode}
}

func (s stat) exists() bool { return s.mode != 0 }

func (s stat) settledAt(t time.Time) bool { return t.Sub(time.Unix(0, s.ctime)) >= settleTime }

const (
	kindAbsent  = "absent"
	kindFolder  = "folder"
	kindFile    = "file"
	kindProgram = "program"
)

func (s stat) kind() string {
	switch {
	case !s.exists():
		return kindAbsent
	case s.mode&syscall.S_IFMT == syscall.S_IFDIR:
		return kindFolder
	case s.mode&0o111 != 0:
		return kindProgram
	}
	return kindFile
}

// node is one path as this process first saw it.
type node struct {
	path     string
	statOnce sync.Once
	stat     stat
	seenAt   time.Time

	hashOnce sync.Once
	digest   cache.Digest
	hashErr  error
	hashedAt time.Time

	linkOnce sync.Once
	target   string
	names    atomic.Pointer[[]string] // once Names has asked

	mu   sync.Mutex
	same stat // a later stat that is known to stand for the same content
}

func (d *disk) node(path string) *node {
	n, ok := d.nodes.Load(path)
	if !ok {
		n, _ = d.nodes.LoadOrStore(path, &node{path: path})
	}
	return n.(*node).load()
}

func (n *node) load() *node {
	n.statOnce.Do(func() {
		n.seenAt = time.Now()
		n.stat = statOf(n.path)
	})
	return n
}

func (n *node) contentDigest(m *memo) (cache.Digest, error) {
	n.hashOnce.Do(func() {
		defer func() { n.hashedAt = time.Now() }()
		if !n.stat.exists() {
			n.hashErr = &fs.PathError{Op: "open", Path: n.path, Err: fs.ErrNotExist}
			return
		}
		if digest, known := m.recall(digestsKind, n.path, n.stat.encode()); known {
			copy(n.digest[:], digest)
			m.byStat.Store(n.stat, n.digest)
			return
		}
		n.digest, n.hashErr = m.hash(n)
		// Files of /proc and /sys change without their stat, and have no size.
		if n.hashErr == nil && n.stat.size > 0 && n.stat.settledAt(n.seenAt) && statOf(n.path) == n.stat {
			m.byStat.Store(n.stat, n.digest)
			m.keep(digestsKind, n.path, n.stat.encode(), string(n.digest[:]))
		}
	})
	return n.digest, n.hashErr
}

// hash reads a settled file once, by however many paths it is asked for.
func (m *memo) hash(n *node) (cache.Digest, error) {
	if digest, known := m.byStat.Load(n.stat); known {
		return digest.(cache.Digest), nil
	}
	return hashFile(n.path)
}

func (n *node) linkTarget() string {
	n.linkOnce.Do(func() { n.target, _ = os.Readlink(n.path) })
	return n.target
}

// hasContentUnder reports whether a file whose stat has changed still has the content first seen.
func (n *node) hasContentUnder(now stat) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if now.exists() && now == n.same {
		return true
	}
	begun := time.Now()
	if digest, err := hashFile(n.path); err != nil || digest != n.digest || statOf(n.path) != now {
		return false
	}
	if now.settledAt(begun) {
		n.same = now
	}
	return true
}

func hashFile(path string) (digest cache.Digest, err error) {
	if err := CheckRegular(path); err != nil {
		return digest, err
	}
	file, err := os.Open(path)
	if err != nil {
		return digest, err
	}
	defer func() { _ = file.Close() }()
	blob, err := cache.CopyAndSum(io.Discard, file)
	return blob.Digest, err
}

// Moment is a point in time by this machine's clock and by one file system's,
// which on a network can differ.
type Moment struct {
	local  time.Time
	marker stat
}

// MomentOf returns now, given a file or folder that has just been created.
func MomentOf(fresh string) Moment { return Moment{time.Now(), statOf(fresh)} }

func (m Moment) isAfterChangeOf(s stat) bool {
	if s.device == m.marker.device {
		return s.ctime < m.marker.ctime
	}
	tick := 20 * time.Millisecond
	if s.ctime%int64(time.Second) == 0 {
		tick = settleTime
	}
	return m.local.Sub(time.Unix(0, s.ctime)) > tick
}

// HeldSince reports whether the file has had, from the moment until now, the
// content that Digest gives. Only then may a result be stored under that digest.
func (v *View) HeldSince(path string, since Moment) bool {
	n := v.node(path)
	digest, err := n.contentDigest(v.memo)
	if err != nil {
		return false
	}
	if now := statOf(path); now != n.stat {
		// A new hard link or a chmod changes ctime alone, and a touch before the moment does no harm.
		relinked := n.stat
		relinked.ctime, relinked.mode = now.ctime, now.mode
		return (now == relinked || since.isAfterChangeOf(now)) && n.hasContentUnder(now)
	}
	if n.stat.settledAt(n.seenAt) && since.isAfterChangeOf(n.stat) {
		return true
	}
	if !since.isAfterChangeOf(n.stat) && !n.hashedAt.Before(since.local) {
		return false
	}
	again, err := hashFile(path)
	return err == nil && again == digest
}
