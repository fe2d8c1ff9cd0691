package lower

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// put makes content the file at to, with the mode of the one at from. It goes
// by a rename, so that a running program keeps its old file, and through links.
func put(content []byte, from, to string) error {
	original, err := os.Stat(from)
	if err != nil {
		return err
	}
	if resolved, err := filepath.EvalSymlinks(to); err == nil {
		to = resolved
	}
	present, err := os.Stat(to)
	inPlace := err == nil && os.SameFile(original, present)
	switch {
	case err != nil:
	case !present.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", to)
	case present.Size() == int64(len(content)) && present.Mode() == original.Mode():
		if old, err := os.ReadFile(to); err == nil && bytes.Equal(old, content) {
			return nil
		}
	}
	if err == nil && !inPlace && present.Size() > 0 && !holdsSPIRV(to) {
		return fmt.Errorf("%s is in the way, and is no earlier result of lowering; name another file, or remove it", to)
	}
	err = files.Replace(to, func(temp string) error {
		file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(content)
		// It replaces the only copy, so it must be on the disk before the rename is.
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
		if !inPlace {
			return os.Chmod(temp, original.Mode().Perm()) // set-user-ID would now name another user
		}
		return takeOver(temp, from, original)
	})
	if cause := new(fs.PathError); errors.As(err, &cause) {
		return fmt.Errorf("cannot write %s: %w", to, cause.Err)
	}
	return err
}

func holdsSPIRV(path string) (found bool) {
	_ = fatbin.WithMapped(path, func(data []byte) error {
		parts, _, err := partsOf(path, &data)
		for i := 0; err == nil && i < len(parts); i++ {
			err = fatbin.EachBundle(*parts[i].data, func(b fatbin.Bundle) error {
				found = found || spirvOf(b) != nil
				return nil
			})
		}
		return err
	})
	return found
}

// takeOver gives temp the owner, mode and extended attributes (ACLs, capabilities) of the original.
func takeOver(temp, from string, original fs.FileInfo) error {
	owner := original.Sys().(*syscall.Stat_t)
	if err := os.Chown(temp, int(owner.Uid), int(owner.Gid)); err != nil {
		if original.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			return err
		}
		_ = os.Chown(temp, -1, int(owner.Gid)) // a member of the group that maintains a shared tree
	}
	const largest = 64 << 10 // XATTR_SIZE_MAX and XATTR_LIST_MAX
	names, value := make([]byte, largest), make([]byte, largest)
	length, _ := unix.Listxattr(from, names)
	for name := range strings.SplitSeq(string(names[:max(length, 0)]), "\x00") {
		if size, err := unix.Getxattr(from, name, value); err == nil {
			_ = unix.Setxattr(temp, name, value[:size], 0) // some are the kernel's alone to set
		}
	}
	return os.Chmod(temp, original.Mode())
}
