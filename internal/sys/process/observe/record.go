package observe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// recorder turns stopped system calls into a Report.
type recorder struct {
	Report
	position map[string]int  // in Accesses
	walked   map[string]bool // by noteLinksTo
	dir      string          // the command's folder, as the kernel spells it
	private  []string        // its TMPDIR, in both spellings
	pipe     string          // a pipe or device that the command began to read
	buffer   [unix.PathMax]byte
}

func newRecorder(cmd *exec.Cmd) *recorder {
	r := &recorder{position: map[string]int{}, walked: map[string]bool{}}
	r.dir, _ = filepath.Abs(cmd.Dir)
	r.dir, _ = filepath.EvalSymlinks(r.dir)
	for _, variable := range cmd.Env {
		if dir, ok := strings.CutPrefix(variable, "TMPDIR="); ok && dir != "" {
			resolved, _ := filepath.EvalSymlinks(dir)
			r.private = []string{dir, cmp.Or(resolved, dir)}
		}
	}
	return r
}

func (r *recorder) giveUp(reason string) { r.Incomplete = cmp.Or(r.Incomplete, reason) }

// record notes the call at which a task has stopped, before the kernel carries it out.
func (r *recorder) record(task int) {
	which, args, alive := stoppedCall(task)
	if !alive {
		return
	}
	if which >= len(calls) {
		r.giveUp(Opaque)
		return
	}
	switch c := calls[which]; c.effect {
	case bypasses:
		r.giveUp(Opaque)
	case escapes:
		r.giveUp(Privileged)
		r.Hindered = true
	case connects:
		if !isHousekeeping(r.socketAt(task, args[c.path])) {
			r.giveUp(Connects)
		}
	default:
		r.recordPath(task, c, args)
	}
}

func (r *recorder) recordPath(task int, c call, args arguments) {
	path := r.pathOf(task, args, c.dir, c.path)
	switch c.effect {
	case searches:
		r.note(path, Searched)
	case inspects:
		if r.note(path, Inspected); c.flags != none && args[c.flags]&unix.AT_SYMLINK_NOFOLLOW != 0 {
			r.note(path, Resolved)
		}
	case inspectsLink:
		r.note(path, Inspected|Resolved)
	case readsLink:
		r.note(path, Searched|Resolved)
	case opens:
		r.noteOpen(path, args[c.flags])
	case opensByStruct:
		if how := r.memory(task, args[c.flags], 8); len(how) == 8 {
			r.noteOpen(path, binary.NativeEndian.Uint64(how))
		}
	case executes:
		r.noteProgram(path)
	case lists:
		r.note(path, Listed)
	case makesFolder:
		if a := r.note(path, Searched); a != nil && a.Mode == 0 {
			a.Use |= Written
		}
	case moves, links:
		if r.note(path, Read); c.effect == moves {
			r.note(path, Written)
		}
		if c.dir == none {
			r.note(r.pathOf(task, args, none, 1), Written)
		} else {
			r.note(r.pathOf(task, args, 2, 3), Written)
		}
	default:
		r.note(path, Written)
	}
}

func (r *recorder) noteOpen(path string, flags uint64) {
	switch access := flags & unix.O_ACCMODE; {
	case flags&(unix.O_PATH|unix.O_DIRECTORY) != 0:
		r.note(path, Inspected)
	case access == unix.O_WRONLY && flags&unix.O_APPEND != 0: // a log, unless it is also read
	case flags&(unix.O_TRUNC|unix.O_EXCL) != 0:
		r.note(path, Written)
	case access == unix.O_RDONLY && flags&unix.O_CREAT == 0:
		a := r.note(path, Read)
		if a != nil && a.Use&Written == 0 && flags&unix.O_NONBLOCK == 0 && isEndless(a.Mode) {
			r.pipe = a.Path
		}
	default:
		r.note(path, Read|Written)
	}
}

// noteProgram also notes a script's interpreter, which the kernel opens by itself.
func (r *recorder) noteProgram(path string) {
	const nesting = 5 // as the kernel allows
	for range nesting {
		a := r.note(path, Read)
		if a == nil || a.Mode&unix.S_IFMT != unix.S_IFREG {
			return
		}
		if a.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
			r.giveUp(Privileged)
			r.Hindered = true
		}
		file, err := os.Open(path)
		if err != nil {
			return
		}
		n, _ := file.Read(r.buffer[:256])
		_ = file.Close()
		line, isScript := bytes.CutPrefix(r.buffer[:n], []byte("#!"))
		words := bytes.Fields(line)
		if !isScript || len(words) == 0 || words[0][0] != '/' {
			return
		}
		path, r.RanScript = string(words[0]), true
	}
}

// note returns nil for a path that does not count.
func (r *recorder) note(path string, use Use) *Access {
	at, known := r.position[path]
	if !known {
		at = r.add(path)
		if r.position[path] = at; at != none && r.Accesses[at].Mode&unix.S_IFMT == unix.S_IFDIR {
			r.noteLinksTo(path)
		}
	}
	if at == none {
		return nil
	}
	a := &r.Accesses[at]
	if a.Use&Written != 0 {
		return a
	}
	if use&^a.Use&Resolved != 0 {
		a.Target, _ = os.Readlink(path)
	}
	if use&^a.Use&Listed != 0 {
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			a.Names = append(a.Names, entry.Name())
		}
	}
	a.Use |= use
	return a
}

// noteLinksTo notes the links on the way to a folder, since what lies in it may be used by its real path.
func (r *recorder) noteLinksTo(folder string) {
	for path := strings.TrimRight(folder, "/"); path != "" && !r.walked[path]; {
		r.walked[path] = true
		parent := path[:strings.LastIndexByte(path, '/')]
		if target, err := os.Readlink(path); err == nil {
			if r.note(path, Resolved); !strings.HasPrefix(target, "/") {
				target = parent + "/" + target
			}
			r.noteLinksTo(target)
		}
		path = parent
	}
}

func (r *recorder) add(path string) int {
	plain := strings.Replace(path, relativeMark, "/", 1)
	switch {
	case path == "", slices.ContainsFunc(r.private, func(dir string) bool { return isInside(plain, dir) }):
		return none
	case isHardware(path):
		r.giveUp(Hardware)
		return none
	case isHousekeeping(path):
		return none
	}
	a := Access{Path: path}
	var found unix.Stat_t
	if unix.Stat(path, &found) == nil {
		a.Mode, a.Inode = found.Mode, found.Ino
		if a.Mode&unix.S_IFMT == unix.S_IFCHR && found.Rdev == unix.Mkdev(1, 3) { // /dev/null is an empty file
			a.Mode = unix.S_IFREG
		}
	}
	if relative, ok := strings.CutPrefix(path, r.dir+relativeMark); ok {
		a.Path = cmp.Or(relative, ".")
	}
	r.Accesses = append(r.Accesses, a)
	return len(r.Accesses) - 1
}
