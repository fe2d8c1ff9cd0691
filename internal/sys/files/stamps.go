package files

import (
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Stamps are a view's notes in a form that is checked with about one stat per
// file read, and without the memo. A folder's stat stands for all the names
// that were not found in it, and a file's stat for its content.
//
// Each stamp is four fields: the question, its subject, its answer, and a stat
// that stands for the answer. They may call for more than the notes do, never less.

const (
	// askAbsent is asked of a folder, and its answer is names that the folder lacks.
	askAbsent = "a"
	// quiet is the age at which a folder is unlikely to change, so that the names need not be kept.
	quiet = time.Minute
)

// Stamps returns what was asked of this view, for Hold.
func (v *View) Stamps() []string { return v.stamps(v.opened, quiet, nil) }

// StampsOfLookups returns stamps for what a process found at these paths since a moment: an inode,
// or 0 for nothing. They hold only while every file stays the very same one, and no longer if
// an equal one replaces it. It names a path instead if that has already changed.
func StampsOfLookups(inodes map[string]uint64, since Moment) (stamps []string, changed string) {
	v := Open("")
	var opened [][4]string
	for path, inode := range inodes {
		if inode == 0 {
			if v.Exists(path) {
				return nil, path
			}
		} else if now := v.node(path).stat; now.inode != inode {
			return nil, path
		} else if now.kind() == kindFolder {
			v.IsDir(path)
		} else if since.isAfterChangeOf(now) {
			opened = append(opened, [4]string{askStat, path, unreliable, now.encode()})
		} else {
			return nil, path
		}
	}
	return v.stamps(v.opened, math.MaxInt64, opened), ""
}

func (v *View) stamps(since time.Time, quiet time.Duration, stamps [][4]string) []string {
	stamped := map[string]bool{}
	folders := map[string]stat{}
	absent := map[string][]string{}
	notes := v.asked()
	stamps = slices.Grow(stamps, len(notes)/3)
	for ; len(notes) >= 3; notes = notes[3:] {
		ask, subject, answer := notes[0], notes[1], notes[2]
		stamp := ""
		switch {
		case answer == unreliable:
		case ask == askContent:
			if n := v.node(subject); n.stat.size > 0 && n.stat.settledAt(since) && v.answer(ask, subject) == answer {
				stamp = n.stat.encode()
			}
		case ask == askNames:
			if folder := statOf(subject); folder.size > 0 && folder.settledAt(since) {
				stamp = folder.encode()
			}
		case ask == askKind && answer == kindAbsent:
			dir := parentOf(subject)
			if _, seen := folders[dir]; !seen {
				folders[dir] = statOf(dir)
			}
			if folder := folders[dir]; standsForAbsence(folder, subject, since) {
				if !folder.settledAt(since.Add(-quiet)) {
					absent[dir] = append(absent[dir], subject[len(dir):])
					continue
				}
				if stamped[dir] {
					continue
				}
				stamped[dir] = true
				ask, subject, answer, stamp = askStat, dir, unreliable, folder.encode()
			}
		}
		stamps = append(stamps, [4]string{ask, subject, answer, stamp})
	}
	for dir, names := range absent {
		stamps = append(stamps, [4]string{askAbsent, dir, string(EncodeFields(names)), folders[dir].encode()})
	}
	// The stamps of one path are neighbours, and share a stat.
	slices.SortFunc(stamps, func(a, b [4]string) int { return strings.Compare(a[1], b[1]) })
	fields := make([]string, 0, 4*len(stamps))
	for _, four := range stamps {
		fields = append(fields, four[:]...)
	}
	return fields
}

// standsForAbsence is false for a dangling link, whose target can appear
// elsewhere, and for the kernel's own folders.
func standsForAbsence(folder stat, path string, since time.Time) bool {
	if folder.kind() != kindFolder || !folder.settledAt(since) || strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/") {
		return false
	}
	_, err := os.Lstat(path)
	return os.IsNotExist(err)
}

// Hold reports whether the questions behind earlier Stamps have the same answers now.
func (v *View) Hold(stamps []string) bool {
	var path string
	var now stat
	var near neighbours
	defer near.close()
	for ; len(stamps) >= 4; stamps = stamps[4:] {
		ask, subject, answer, stamp := stamps[0], stamps[1], stamps[2], stamps[3]
		if (stamp != "" || ask == askKind) && subject != path {
			path, now = subject, near.stat(subject)
		}
		switch {
		case stamp != "" && stamp == now.encode():
		case ask == askKind && answer == now.kind():
		case ask == askAbsent:
			if slices.ContainsFunc(DecodeFields([]byte(answer)), func(name string) bool { return statOf(subject + name).exists() }) {
				return false
			}
		case ask == askKind, answer == unreliable, v.answer(ask, subject) != answer:
			return false
		}
	}
	return len(stamps) == 0
}

// neighbours stats sorted paths from their open folder, which spares the kernel
// the long walk that compilers' paths take through "..".
type neighbours struct {
	dir string // of the last path
	fd  int
	// The folder is opened when a second path lies in it.
	open bool
}

func (n *neighbours) stat(path string) stat {
	if dir := parentOf(path); dir != n.dir || dir == "" {
		n.close()
		n.dir = dir
	} else if !n.open {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		n.fd, n.open = fd, err == nil
	}
	var s unix.Stat_t
	if !n.open || unix.Fstatat(n.fd, path[len(n.dir)+1:], &s, 0) != nil {
		return statOf(path)
	}
	return stat{s.Dev, s.Ino, s.Size, s.Mtim.Nano(), s.Ctim.Nano(), s.Mode}
}

func (n *neighbours) close() {
	if n.open {
		_ = unix.Close(n.fd)
	}
	n.open = false
}
