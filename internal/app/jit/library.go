package jit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

const (
	defaultMaxSize = 1 << 30
	// inUse is how long a variant is safe from pruning after a lookup, whose
	// caller has only its path and has yet to open it.
	inUse = time.Minute
	// abandoned is the age at which a private folder is a dead builder's.
	abandoned = 24 * time.Hour
	// patience bounds the wait for a builder that lives and does not finish.
	patience = 10 * time.Minute
	lockPoll = 20 * time.Millisecond

	privatePrefix = ".hipbuild-"
	// Beside a variant lie its lock, and the ID of the compiler that made it.
	lockExtension, compilerExtension = ".lock", ".compiler"
)

// Library is a folder of variants that were made on demand. A variant appears
// by a rename, so a reader needs no lock.
type Library struct {
	Dir     string
	MaxSize int64
}

// DefaultLibrary reads HIPBUILD_JIT_DIR and HIPBUILD_JIT_MAX_SIZE. The default
// lies outside the build cache, which a team may share.
func DefaultLibrary() (l Library, err error) {
	l = Library{Dir: os.Getenv("HIPBUILD_JIT_DIR"), MaxSize: defaultMaxSize}
	if text := os.Getenv("HIPBUILD_JIT_MAX_SIZE"); text != "" {
		if l.MaxSize, err = diag.ParseSize(text); err != nil {
			return l, diag.Usagef("HIPBUILD_JIT_MAX_SIZE: %v", err)
		}
	}
	if l.Dir == "" {
		home, err := os.UserCacheDir()
		if err != nil {
			return l, fmt.Errorf("set HIPBUILD_JIT_DIR: %w", err)
		}
		l.Dir = filepath.Join(home, "hipbuild-jit")
	}
	l.Dir, err = filepath.Abs(l.Dir)
	return l, err
}

// open makes the folder, and refuses one into which someone else could put code.
func (l Library) open() error {
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return fmt.Errorf("cannot make the JIT library: %w", err)
	}
	info, err := os.Stat(l.Dir)
	if err == nil && !isTrusted(info) {
		return fmt.Errorf("the JIT library %s is refused, since others can write to it; make it yours and `chmod go-w` it, or set HIPBUILD_JIT_DIR", l.Dir)
	}
	return err
}

func isTrusted(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode()&0o022 == 0 && (stat.Uid == 0 || int(stat.Uid) == os.Geteuid())
}

// use returns a variant's content and its compiler's ID, and marks it as in use.
func (l Library) use(name string) (code []byte, compilerID string, ok bool) {
	path := filepath.Join(l.Dir, name)
	now := time.Now()
	_ = os.Chtimes(path, now, now) // fails in a read-only library, which no one prunes
	if info, err := os.Stat(path); err != nil || !isTrusted(info) {
		return nil, "", false
	}
	code, err := os.ReadFile(path)
	id, _ := os.ReadFile(path + compilerExtension)
	return code, string(id), err == nil
}

// lock keeps others from making the same variant meanwhile. The kernel frees a
// dead holder's lock. Where there are no locks, work is repeated and no more.
func (l Library) lock(ctx context.Context, name string) (release func()) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock := flock.New(filepath.Join(l.Dir, name+lockExtension))
	_, _ = lock.TryLockContext(limited, lockPoll)
	return func() { _ = lock.Unlock() }
}

// publish moves a variant into the library from a private folder inside it.
func (l Library) publish(private, name string, code []byte, compilerID string) error {
	// In this order, a crash can cost a needless compile but not hide a needed one.
	return errors.Join(l.place(private, name, code), l.place(private, name+compilerExtension, []byte(compilerID)))
}

func (l Library) place(private, name string, content []byte) error {
	file, err := os.OpenFile(filepath.Join(private, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(l.Dir, name))
}

// variantName matches the library's own files: the folder may hold others.
var variantName = lazyregexp.New(`^.+-[0-9a-f]{32}\.(hsaco|cubin)$`)

// privateName matches a builder's folder, and a variant that is being removed.
var privateName = lazyregexp.New(`^\.hipbuild-([0-9]+|.+-[0-9a-f]{32}\.(hsaco|cubin)\.old)$`)

// Pruned tells what Prune removed, and what it left.
type Pruned struct {
	Variants    int
	Freed, Left int64
}

// Prune removes the variants used least recently, down to the size limit,
// and what dead builders left. It spares all that are in use.
func (l Library) Prune() (Pruned, error) {
	entries, err := os.ReadDir(l.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Pruned{}, err
	}
	var result Pruned
	var variants []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil:
		case variantName.MatchString(info.Name()):
			variants = append(variants, info)
			result.Left += info.Size()
		case time.Since(info.ModTime()) > abandoned && l.isLitter(info.Name()):
			_ = os.RemoveAll(filepath.Join(l.Dir, info.Name()))
		}
	}
	slices.SortFunc(variants, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	for _, variant := range variants {
		if result.Left > l.MaxSize && l.removeUnused(variant.Name()) {
			result.Variants++
			result.Freed += variant.Size()
			result.Left -= variant.Size()
		}
	}
	return result, nil
}

func (l Library) isLitter(name string) bool {
	variant, isLock := strings.CutSuffix(name, lockExtension)
	_, err := os.Stat(filepath.Join(l.Dir, variant))
	return privateName.MatchString(name) || (isLock && variantName.MatchString(variant) && err != nil)
}

// removeUnused moves a variant aside before it trusts its age, since a lookup
// may mark it between any look and a removal.
func (l Library) removeUnused(name string) bool {
	path := filepath.Join(l.Dir, name)
	aside := filepath.Join(l.Dir, privatePrefix+name+".old")
	unused := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && time.Since(info.ModTime()) > inUse
	}
	if !unused(path) || os.Rename(path, aside) != nil {
		return false
	}
	if !unused(aside) {
		_ = os.Rename(aside, path)
		return false
	}
	_, _ = os.Remove(path+compilerExtension), os.Remove(path+lockExtension)
	return os.Remove(aside) == nil
}
