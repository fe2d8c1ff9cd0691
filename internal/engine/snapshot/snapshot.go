package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Snapshot is one paused compiler, as its record describes it.
type Snapshot struct {
	Description string
	Dir         string
	PID         int
	Owner       int
	Memory      int64 // bytes that it shares with no other compiler
	Used        time.Time
	Socket      string
	SlotSize    int
	Output      []byte   // what it printed before the pause
	Read        []string // the files that it opened
	Inodes      []uint64 // theirs
	Stamps      []string
	Objection   string // a mention of a forbidden word; then the record has no process

	record  string
	passing bool // there was no room for it, so it serves one source
}

// Fork is what one source needs of a snapshot.
type Fork struct {
	Stdout string // the name of a file in its private folder, or "" for its words
	Main   []byte // the main file's text, as long as the one in the recipe
	Marker []byte // the text of the file at which the compiler has paused
	// Overlays are texts that the fork reads in place of these files, which the snapshot must not have read.
	Overlays map[string][]byte
	Slots    []string // the value of each
	// Forbidden is as in Recipe.
	Forbidden []string
}

// Task is a compile by way of a snapshot.
type Task struct {
	Recipe Recipe
	Fork   Fork
	// Yields makes Run fail with a *StartingError where it would wait for another's start of the snapshot.
	Yields bool
}

// Run does a task in a private folder, and returns all that the compiler has printed
// since its start. After an error, the compile is to be run the plain way.
func (p *Pool) Run(ctx context.Context, t Task, folder string) (process.Outcome, []byte, error) {
	s, err := p.get(ctx, t.Recipe, t.Yields)
	if err != nil {
		return process.Outcome{}, nil, err
	}
	if s.passing {
		defer s.end()
	}
	if mention := s.mentionOf(t.Fork.Forbidden); mention != "" {
		return process.Outcome{}, nil, errors.New(mention)
	}
	return s.fork(ctx, t.Fork, folder)
}

func (s *Snapshot) fork(ctx context.Context, f Fork, private string) (o process.Outcome, output []byte, err error) {
	texts := map[string][]byte{"marker": f.Marker}
	if f.Main != nil {
		texts["main"] = f.Main
	}
	for _, value := range f.Slots {
		if len(value) > s.SlotSize {
			return o, nil, fmt.Errorf("%s is too long for a slot", value)
		}
		texts["slots"] = append(append(texts["slots"], value...), make([]byte, s.SlotSize+1-len(value))...)
	}
	for path, text := range f.Overlays {
		var st unix.Stat_t
		if err := unix.Stat(path, &st); err != nil {
			return o, nil, err
		} else if slices.Contains(s.Inodes, st.Ino) {
			return o, nil, fmt.Errorf("the shared headers include %s", path)
		}
		texts[fmt.Sprintf("overlay-%d-%d", st.Dev, st.Ino)] = text
	}
	for name, text := range texts {
		if err := os.WriteFile(filepath.Join(private, name), text, 0o600); err != nil {
			return o, nil, err
		}
	}
	dir, err := os.Open(cmp.Or(s.Dir, private))
	if err != nil {
		return o, nil, err
	}
	defer dir.Close()
	folder, err := os.Open(private)
	if err != nil {
		return o, nil, err
	}
	defer folder.Close()
	stderr, err := inMemory(s.Output)
	if err != nil {
		return o, nil, err
	}
	defer stderr.Close()
	stdout := stderr
	if f.Stdout != "" {
		if stdout, err = os.Create(filepath.Join(private, f.Stdout)); err != nil {
			return o, nil, err
		}
		defer stdout.Close()
	}
	connection, err := connect(s.socketPath())
	if err != nil {
		return o, nil, err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	if err := send(connection, byte(min(len(f.Overlays), 1)), dir, folder, stdout, stderr); err != nil {
		return o, nil, err
	}
	_ = connection.SetReadDeadline(time.Now().Add(patience))
	if _, err := connection.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		s.stop()
		return o, nil, errors.New("the paused compiler does not answer")
	}
	_ = connection.SetReadDeadline(time.Time{})
	reply, err := io.ReadAll(connection)
	var microseconds int64
	if _, scanErr := fmt.Sscan(string(reply), &o.ExitCode, &o.PeakMemory, &microseconds); scanErr != nil {
		return o, nil, errors.Join(ctx.Err(), err, errors.New("the forked compiler did not finish"))
	}
	o.PeakMemory <<= 10
	o.CPUTime = time.Duration(microseconds) * time.Microsecond
	return o, contentOf(stderr), nil
}

// mentionOf tells of a file that the compiler read and that holds one of the words, be it in a comment.
func (s *Snapshot) mentionOf(words []string) string {
	for i := 0; i < len(s.Read) && len(words) > 0; i++ {
		text, err := os.ReadFile(s.Read[i])
		if err != nil {
			return err.Error()
		}
		if at := slices.IndexFunc(words, func(word string) bool { return Mentions(text, word) }); at >= 0 {
			return s.Read[i] + " mentions " + words[at]
		}
	}
	return ""
}

// Mentions reports whether text holds a name, other than as a part of a longer one.
func Mentions(text []byte, name string) bool {
	inName := func(at int) bool {
		return 0 <= at && at < len(text) && (text[at] == '_' || unicode.IsLetter(rune(text[at])) || unicode.IsDigit(rune(text[at])))
	}
	for from := 0; ; {
		at := bytes.Index(text[from:], []byte(name))
		if at < 0 {
			return false
		}
		if from += at + 1; !inName(from-2) && !inName(from-1+len(name)) {
			return true
		}
	}
}

func (s *Snapshot) refusal() error {
	if s.Objection != "" {
		return errors.New(s.Objection)
	}
	return nil
}

func (s *Snapshot) socketPath() string { return filepath.Join(filepath.Dir(s.record), s.Socket) }

func (s *Snapshot) isAlive() bool {
	connection, err := connect(s.socketPath())
	_ = connection.Close()
	return err == nil
}

func (s *Snapshot) stop() {
	_ = os.Remove(s.record)
	s.end()
}

// end takes the socket away, which the compiler notices when it next wakes. No
// signal is sent, since the process ID may by now be another program's.
func (s *Snapshot) end() {
	gone := s.socketPath() + "-gone"
	if os.Rename(s.socketPath(), gone) != nil {
		return
	}
	if connection, err := connect(gone); err == nil {
		_ = connection.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = connection.Read(make([]byte, 1)) // until it has ended
		_ = connection.Close()
	}
	_ = os.Remove(gone)
}

func listen(path string) (*os.File, error) {
	return onSocket(path, 0, func(fd int, address unix.Sockaddr) error {
		return errors.Join(unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN))
	})
}

func connect(path string) (*os.File, error) { return onSocket(path, unix.SOCK_NONBLOCK, unix.Connect) }

// onSocket names the socket through its open folder, since an address holds only 108 bytes.
func onSocket(path string, flags int, use func(int, unix.Sockaddr) error) (*os.File, error) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags, 0)
	if err != nil {
		return nil, err
	}
	if err := use(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path))}); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// send writes one byte and hands over files, in the order of the library's SENT_ constants.
func send(connection *os.File, request byte, sent ...*os.File) error {
	var fds []int
	for _, file := range sent {
		fds = append(fds, int(file.Fd()))
	}
	raw, err := connection.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		sendErr = syscall.Sendmsg(int(fd), []byte{request}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	})
	return errors.Join(err, sendErr)
}
