package fatbin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Found is a file that a command line names, itself or by a folder above it.
type Found struct {
	Path  string
	Named bool  // by itself
	Link  bool  // a symbolic link in a folder
	Err   error // why the path, which may be a folder's, cannot be read
}

// Skips reports whether err only says that a file which lies in a folder is no binary.
func (f Found) Skips(err error) bool {
	return !f.Named && (errors.Is(err, ErrUnknownFormat) || errors.Is(err, ErrUnsupportedELF))
}

// withoutCall names the file and the cause, and not the system call.
func withoutCall(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", cause.Path, cause.Err)
	}
	return err
}

// Find lists paths, with the files below each folder in its place. A file with
// several names is listed once, by the name given or else its own. Links to
// folders are followed only where they are named.
func Find(paths ...string) []Found {
	var all []Found
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			all = append(all, Found{Path: path, Named: true, Err: withoutCall(err)})
			continue
		}
		_ = filepath.WalkDir(path+"/", func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				all = append(all, Found{Path: path, Err: withoutCall(err)})
			} else if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				all = append(all, Found{Path: path, Link: entry.Type() == fs.ModeSymlink})
			} else if errors.Is(err, syscall.EACCES) {
				all = append(all, Found{Path: path, Err: withoutCall(err)})
			}
			return nil
		})
	}
	var distinct []Found
	places := map[string]int{}
	for _, found := range all {
		real, err := filepath.EvalSymlinks(found.Path)
		if err != nil {
			real = found.Path
		}
		real, _ = filepath.Abs(real)
		if at, seen := places[real]; !seen {
			places[real], distinct = len(distinct), append(distinct, found)
		} else if earlier := distinct[at]; !earlier.Named && (found.Named || earlier.Link && !found.Link) {
			distinct[at] = found
		}
	}
	return distinct
}
