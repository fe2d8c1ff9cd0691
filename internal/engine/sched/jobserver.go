package sched

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// jobserver is a client of GNU make's pool of tokens. A process may run one
// job for free, and reads a byte from the pool for each further one.
type jobserver struct {
	fd      int
	jobs    int // make's -j, or 0 if it did not say
	running int
	tokens  []byte // make wants the same bytes back
}

// joinJobserver returns nil unless makeflags names a jobserver that can be reached.
func joinJobserver(makeflags string) *jobserver {
	auth, jobs := parseMakeflags(makeflags)
	path, isFIFO := strings.CutPrefix(auth, "fifo:")
	if !isFIFO {
		read, write, _ := strings.Cut(auth, ",")
		if inode := inheritedPipe(read); inode == 0 || inode != inheritedPipe(write) {
			return nil
		}
		// Opened anew, since O_NONBLOCK on the inherited one would reach make too.
		path = "/proc/self/fd/" + read
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	if pipeInode(fd) == 0 {
		_ = unix.Close(fd)
		return nil
	}
	return &jobserver{fd: fd, jobs: jobs}
}

// parseMakeflags finds the last word on each, as make's manual asks.
func parseMakeflags(makeflags string) (auth string, jobs int) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(makeflags, `\ `, "\x00")) {
		name, value, _ := strings.Cut(word, "=")
		switch {
		case word == "--": // variables follow
			return auth, jobs
		case name == "--jobserver-auth" || name == "--jobserver-fds":
			auth = strings.ReplaceAll(value, "\x00", " ")
		case strings.HasPrefix(word, "-j"):
			jobs, _ = strconv.Atoi(word[2:])
		}
	}
	return auth, jobs
}

// inheritedPipe returns the inode of a pipe that this process was started with, or 0.
// make advertises its descriptors also to recipes for which it closes them. The
// numbers may then be files of our own, which are all close-on-exec.
func inheritedPipe(number string) uint64 {
	fd, err := strconv.Atoi(number)
	if err != nil || fd < 0 {
		return 0
	}
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		return 0
	}
	return pipeInode(fd)
}

func pipeInode(fd int) uint64 {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		return 0
	}
	return stat.Ino
}

func (j *jobserver) take(int, Request) bool {
	if j.running > 0 {
		var token [1]byte
		if n, _ := unix.Read(j.fd, token[:]); n != 1 {
			return false
		}
		j.tokens = append(j.tokens, token[0])
	}
	j.running++
	return true
}

func (j *jobserver) give(int) {
	j.running--
	if last := len(j.tokens) - 1; last >= 0 {
		_, _ = unix.Write(j.fd, j.tokens[last:]) // there is room: the byte came from there
		j.tokens = j.tokens[:last]
	}
}

func (j *jobserver) close() {
	for len(j.tokens) > 0 {
		j.give(0)
	}
	_ = unix.Close(j.fd)
}
