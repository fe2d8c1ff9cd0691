// Package snapshot keeps compilers paused after the headers that sources share, and forks one for each source.
//
// There is no daemon. Each paused compiler listens on a socket of its own, in a folder that only its user can
// enter, beside a record of what it read. Any hipbuild process may use, replace or stop it, and none needs it.
package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	memoryVariable = "HIPBUILD_SNAPSHOT_MEMORY"
	idleVariable   = "HIPBUILD_SNAPSHOT_IDLE"
	// ownerVariable names the process with which snapshots end, where none may stay behind.
	ownerVariable = "HIPBUILD_SNAPSHOT_OWNER"

	defaultMemory = 2 << 30
	defaultIdle   = 10 * time.Minute
	// busy is how long after its last use a snapshot is not ended for another. Where the
	// snapshots of one build do not all fit, some then serve it, and do not just replace each other.
	busy = 10 * time.Second
	// patience is for what another process does at once, unless it has been suspended.
	patience = 10 * time.Second

	recordSuffix = ".record"
	lockSuffix   = ".lock"
)

// Pool is this user's snapshots on this machine.
type Pool struct {
	dir    string
	memory int64
	idle   time.Duration
	owner  int
}

// Open reads the settings, and touches no file.
func Open() (*Pool, error) {
	host, _ := os.Hostname()
	name := fmt.Sprintf("hipbuild-snapshots-%d-%s", os.Getuid(), host)
	p := &Pool{dir: filepath.Join(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), os.TempDir()), name), memory: -1, idle: defaultIdle}
	var err error
	if text := os.Getenv(memoryVariable); text != "" {
		if p.memory, err = diag.ParseSize(text); err != nil {
			return nil, diag.Usagef("%s: %v", memoryVariable, err)
		}
	}
	if text := os.Getenv(idleVariable); text != "" {
		if p.idle, err = time.ParseDuration(text); err != nil || p.idle < 0 {
			return nil, diag.Usagef(`%s: %q is not a time such as "90s" or "1h"`, idleVariable, text)
		}
	}
	if p.idle == 0 {
		p.owner, _ = strconv.Atoi(os.Getenv(ownerVariable))
		p.owner, p.idle = cmp.Or(p.owner, os.Getpid()), defaultIdle
	}
	return p, nil
}

// Private returns a pool of its own, until Remove. It may take memory bytes, or the default if that is more.
func Private(memory int64) (*Pool, error) {
	dir, err := os.MkdirTemp("", "hipbuild-private-snapshots-")
	return &Pool{dir: dir, memory: max(memory, defaultMemory), idle: defaultIdle, owner: os.Getpid()}, err
}

// Remove ends a private pool.
func (p *Pool) Remove() {
	p.Stop()
	_ = os.RemoveAll(p.dir)
}

// AllStale reports whether every snapshot has read or looked for a file that has changed since.
func (p *Pool) AllStale() bool { return !slices.ContainsFunc(p.List(), (*Snapshot).isCurrent) }

// Enabled reports whether snapshots have any memory to use.
func (p *Pool) Enabled() bool { return p.memory != 0 }

// Adopt is for the start of a command. Where none may stay behind, the snapshots of this
// process and of the launchers below it then last until release, or until it dies.
func Adopt() (release func()) {
	if os.Getenv(idleVariable) == "" || os.Getenv(ownerVariable) != "" {
		return func() {}
	}
	p, err := Open()
	if err != nil || p.owner == 0 {
		return func() {}
	}
	_ = os.Setenv(ownerVariable, strconv.Itoa(p.owner))
	return func() { p.stopIf(func(s *Snapshot) bool { return s.Owner == p.owner }) }
}

// Stop ends all snapshots, and returns them. Compiles that they have begun go on.
func (p *Pool) Stop() []*Snapshot { return p.stopIf(func(*Snapshot) bool { return true }) }

func (p *Pool) stopIf(chosen func(*Snapshot) bool) (stopped []*Snapshot) {
	for _, s := range p.List() {
		if chosen(s) {
			s.stop()
			stopped = append(stopped, s)
		}
	}
	return stopped
}

// List returns the paused compilers, the longest unused first. It forgets those that have ended.
func (p *Pool) List() (live []*Snapshot) {
	if p.checkFolder() != nil {
		return nil
	}
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		path := filepath.Join(p.dir, entry.Name())
		if filepath.Ext(path) != recordSuffix {
			// What a killed build left. No compiler takes a day to pause.
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour+p.idle {
				_ = os.RemoveAll(path)
			}
			continue
		}
		switch s := load(path); {
		case s == nil: // of another version, or just stopped
		case s.Objection != "" && time.Since(s.Used) < p.idle:
		case s.isAlive():
			live = append(live, s)
		default:
			s.stop()
		}
	}
	slices.SortFunc(live, func(a, b *Snapshot) int { return a.Used.Compare(b.Used) })
	return live
}

// checkFolder refuses a folder in which someone else could have put a compiler of their own.
func (p *Pool) checkFolder() error {
	info, err := os.Lstat(p.dir)
	if err == nil && (!info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		return fmt.Errorf("%s is not this user's alone", p.dir)
	}
	return err
}

func (p *Pool) makeFolder() error {
	if err := os.Mkdir(p.dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return p.checkFolder()
}

// admit records a new snapshot if room can be made for it.
func (p *Pool) admit(s *Snapshot) bool {
	lock := flock.New(filepath.Join(p.dir, "admission.lock"))
	waiting, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err := lock.TryLockContext(waiting, time.Millisecond); err != nil {
		return false
	}
	defer lock.Close()
	room := p.memory
	if room < 0 {
		room = min(defaultMemory, sched.UsableMemory()/4)
	}
	room -= s.Memory
	live := p.List()
	for _, other := range live {
		room -= other.Memory
	}
	surplus := 0
	for ; room < 0 && surplus < len(live) && time.Since(live[surplus].Used) > busy; surplus++ {
		room += live[surplus].Memory
	}
	if room < 0 {
		return false
	}
	for _, other := range live[:surplus] {
		other.stop()
	}
	return s.save() == nil
}

func load(path string) *Snapshot {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	s := &Snapshot{record: path}
	info, err := file.Stat()
	if err != nil || gob.NewDecoder(file).Decode(s) != nil {
		return nil
	}
	s.Used = info.ModTime()
	return s
}

func (s *Snapshot) save() error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(s); err != nil {
		return err
	}
	return files.WriteAtomic(s.record, data.Bytes(), 0o600)
}
