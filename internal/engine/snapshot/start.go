package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // the library's source
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// LibrarySource is the C code of Recipe.Library.
//
//go:embed library/pause.c
var LibrarySource []byte

// The library knows these names too.
const (
	// Folder leads to Recipe.Files until the pause, and then to each fork's private folder.
	Folder = "/proc/self/fd/5/"
	// OwnPrefix starts the names that the compiler finds among Recipe.Files, in whichever folder it looks.
	OwnPrefix = "hipbuild-snapshot-"
	// Marker is the file at whose opening the compiler pauses.
	Marker = OwnPrefix + "pause"
	// MainPrefix starts the name of the file that each fork gets a new text for.
	MainPrefix = OwnPrefix + "main"

	libraryPath = "/proc/self/fd/6"
)

// Slots is how many there are.
const Slots = 10

// SlotMark shows in the output of a compiler that made use of a Slot before its pause.
const SlotMark = "hipbuildslot"

// Slot stands for one of the texts of a source's own, in the arguments or files of a recipe. Its size is that of the
// longest value, and above that of SlotMark. In a fork, each copy in the compiler's memory is overwritten, as a C string.
func Slot(number, size int) string {
	return (SlotMark + strconv.Itoa(number) + strings.Repeat(SlotMark, size/len(SlotMark)))[:size]
}

// ErrChanged is for a file that was written just before the compiler started, or later.
var ErrChanged = errors.New("may have changed while the compiler read it")

// Recipe says how to bring a compiler to its pause. Equal recipes share a snapshot.
type Recipe struct {
	Args  []string
	Dir   string // "" is for Folder
	Env   []string
	Files map[string][]byte
	// A compiler pauses at Marker. Main may name a file that it maps, which is MainSize blanks until then.
	Main     string
	MainSize int
	// One that reads its main file through stdio pauses at the end of Stream, the path in Args of one of Files, or when it
	// opens another file in Folder. Its result must follow from Files and Args alone, as nothing else that it reads is observed.
	Stream   string
	SlotSize int
	// KeepsStdout has each fork's standard output start with what was written there before the pause.
	KeepsStdout bool
	Library     []byte
	// Identity stands for the compiler's program and for what in Env can steer it.
	Identity    string
	Description string
	// Forbidden are words that no file may mention which is read before the pause.
	Forbidden []string
}

// name also holds what a fork inherits, and would else have got from the process that asks for it.
func (r Recipe) name(owner int) string {
	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cores)
	var root unix.Stat_t
	_ = unix.Stat("/", &root)
	var stack unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_STACK, &stack)
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	groups, _ := os.Getgroups()
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	fields := append([]string{
		fmt.Sprint(cores, root.Dev, root.Ino, stack, priority, os.Getgid(), groups, owner, r.MainSize), mounts, string(cgroups),
		r.Dir, r.Identity, os.Getenv("LD_PRELOAD"), string(r.Library),
	}, r.Args...)
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		fields = append(fields, name, cache.Sum(r.Files[name]).String())
	}
	return cache.Sum(files.EncodeFields(fields)).String()[:32]
}

// StartingError says that another action, of any process, is bringing the snapshot to its pause.
type StartingError struct{ stem string }

func (*StartingError) Error() string { return "the snapshot is being started" }

// Wait returns the snapshot once it is there, which takes no longer than to parse the same headers.
// Nobody tries again where one has failed, or all that wait would try in turn.
func (e *StartingError) Wait(ctx context.Context) (*Snapshot, error) {
	lock := flock.New(e.stem+lockSuffix, flock.SetFlag(os.O_RDONLY))
	waiting, cancel := context.WithTimeout(ctx, time.Minute) // the other may have been suspended
	defer cancel()
	if _, err := lock.TryRLockContext(waiting, 5*time.Millisecond); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	_ = lock.Close()
	if s := usable(e.stem + recordSuffix); s != nil {
		return s, s.refusal()
	}
	return nil, errors.New("another process tried, and kept none")
}

// Start brings a snapshot to its pause ahead of need, unless another is at it.
func (p *Pool) Start(ctx context.Context, r Recipe) {
	if s, err := p.get(ctx, r, true); err == nil && s.passing {
		s.end()
	}
}

// get returns a compiler paused by this recipe, for which all that it read or looked for is unchanged.
func (p *Pool) get(ctx context.Context, r Recipe, yields bool) (*Snapshot, error) {
	if err := p.makeFolder(); err != nil {
		return nil, err
	}
	stem := filepath.Join(p.dir, r.name(p.owner))
	if s := usable(stem + recordSuffix); s != nil {
		return s, s.refusal()
	}
	lock := flock.New(stem + lockSuffix)
	if first, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !first && yields {
		return nil, &StartingError{stem}
	} else if !first {
		return (&StartingError{stem}).Wait(ctx)
	}
	defer lock.Close()
	defer os.Remove(lock.Path())
	if s := usable(stem + recordSuffix); s != nil {
		return s, s.refusal()
	}
	if old := load(stem + recordSuffix); old != nil {
		old.stop()
	}
	s := &Snapshot{record: stem + recordSuffix, Socket: rand.Text() + ".socket", Description: r.Description, Dir: r.Dir, SlotSize: r.SlotSize, Owner: p.owner}
	if err := p.start(ctx, s, r); err != nil {
		s.end()
		return nil, err
	}
	if s.Objection = s.mentionOf(r.Forbidden); s.Objection != "" {
		s.end()
		return nil, errors.Join(s.refusal(), s.save()) // so that the next source does not try again
	}
	s.passing = !p.admit(s)
	return s, nil
}

func usable(record string) *Snapshot {
	s := load(record)
	if s == nil || s.Objection == "" && !s.isAlive() || !s.isCurrent() {
		return nil
	}
	_ = os.Chtimes(record, time.Time{}, time.Now())
	return s
}

func (s *Snapshot) isCurrent() bool { return files.Open("").Hold(s.Stamps) }

// start runs the compiler up to its pause, out of reach of the terminal's signals.
func (p *Pool) start(ctx context.Context, s *Snapshot, r Recipe) error {
	folder, err := os.MkdirTemp(p.dir, "starting-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	since := files.MomentOf(folder)
	own, variables := map[string][]byte{Marker: nil}, []string{fmt.Sprint("HIPBUILD_PAUSED_SLOT_SIZE=", r.SlotSize)}
	if r.Main != "" {
		own[r.Main] = bytes.Repeat([]byte(" "), r.MainSize)
	}
	if r.Stream != "" {
		variables = append(variables, "HIPBUILD_PAUSED_STREAM="+r.Stream)
	}
	maps.Copy(own, r.Files)
	for name, content := range own {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			return err
		}
	}
	words, err := inMemory(nil)
	if err != nil {
		return err
	}
	defer words.Close()
	stdout := words
	if r.KeepsStdout {
		if stdout, err = inMemory(nil); err != nil {
			return err
		}
		defer stdout.Close()
		variables = append(variables, "HIPBUILD_PAUSED_STDOUT=1")
	}
	journal, journalEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer journal.Close()
	listener, listenErr := listen(s.socketPath())
	opened, openErr := os.Open(folder)
	library, libraryErr := inMemory(r.Library) // the folder may forbid executing

	cmd := exec.Command(r.Args[0], r.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = cmp.Or(r.Dir, folder), stdout, words
	cmd.ExtraFiles = []*os.File{listener, journalEnd, opened, library}
	cmd.Env = append(slices.Concat(r.Env, variables), "TMPDIR="+Folder, "LD_PRELOAD="+libraryPath+" "+os.Getenv("LD_PRELOAD"), "HIPBUILD_PAUSED_SOCKET="+s.socketPath(),
		fmt.Sprint("HIPBUILD_PAUSED_IDLE=", int64(p.idle.Seconds())), fmt.Sprint("HIPBUILD_PAUSED_OWNER=", p.owner))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err = errors.Join(listenErr, openErr, libraryErr); err == nil {
		err = cmd.Start()
	}
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	lookups, err := io.ReadAll(journal)
	s.PID, s.Output = cmd.Process.Pid, contentOf(words)
	if !strings.HasSuffix("\x00"+string(lookups), "\x00\x00") {
		return errors.Join(ctx.Err(), err, errors.New("the compiler ended before the pause"))
	}
	var pages int64
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.PID))
	var total, shared int64
	_, _ = fmt.Sscan(string(statm), &total, &pages, &shared)
	s.Memory = (pages - shared) * int64(os.Getpagesize())
	if kept, err := stdout.Stat(); err == nil {
		s.Memory += kept.Size()
	}
	if r.Stream != "" {
		return nil
	}
	return s.noteLookups(strings.Split(strings.TrimRight(string(lookups), "\x00"), "\x00"), since)
}

// noteLookups reads the library's journal: for each path, the inode that the compiler found there or 0.
func (s *Snapshot) noteLookups(journal []string, since files.Moment) error {
	inodes := map[string]uint64{}
	for _, entry := range journal {
		number, path, _ := strings.Cut(entry, " ")
		inode, _ := strconv.ParseUint(number, 10, 64)
		if !filepath.IsAbs(path) {
			path = s.Dir + "/" + path
		}
		if strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/dev/") {
			continue
		}
		if earlier, seen := inodes[path]; seen && earlier != inode {
			return fmt.Errorf("%s %w", path, ErrChanged)
		}
		inodes[path] = inode
	}
	var changed string
	if s.Stamps, changed = files.StampsOfLookups(inodes, since); changed != "" {
		return fmt.Errorf("%s %w", changed, ErrChanged)
	}
	for _, path := range slices.Sorted(maps.Keys(inodes)) {
		if inodes[path] == 0 {
			continue
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			s.Read, s.Inodes = append(s.Read, path), append(s.Inodes, inodes[path])
		}
	}
	return nil
}

func inMemory(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("hipbuild", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memory")
	_, err = file.Write(content)
	return file, err
}

func contentOf(file *os.File) []byte {
	content, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<62))
	return content
}
