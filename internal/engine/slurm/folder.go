package slurm

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// An action's private folder reaches a node in one of two ways: it is listed,
// and awaited on a shared file system, or it is carried in the order.

// listing holds the size of each file in a folder, by its path.
type listing map[string]int64

// visibleWithin is how long a network file system may take to show what
// another machine has written and closed.
const visibleWithin = 3 * time.Second

// list opens each file, as that makes an NFS client ask the server afresh.
func list(dir string) (listing, error) {
	files := listing{}
	return files, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		files[path], err = f.Seek(0, io.SeekEnd)
		return err
	})
}

// await waits until this machine sees in dir what another one listed.
func (want listing) await(ctx context.Context, dir string) error {
	deadline := time.Now().Add(visibleWithin)
	for {
		have, err := list(dir)
		for path, size := range want {
			if found, ok := have[path]; !ok || found != size {
				err = fmt.Errorf("%s is missing or has another size", path)
			}
		}
		if err == nil || time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(visibleWithin / 100)
	}
}

// maxCarried bounds the inputs of a carried order, which both ends hold in memory.
const maxCarried = 256 << 20

func (l listing) size() (total int64) {
	for _, size := range l {
		total += size
	}
	return total
}

// carriedFile is a file or folder, named from the private folder.
type carriedFile struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// pack reads all that is in dir, through symbolic links, but for what is known at the other end.
func pack(dir string, known []carriedFile) (packed []carriedFile, err error) {
	skip := map[string]bool{dir: true}
	for _, file := range known {
		skip[filepath.Join(dir, file.Name)] = true
	}
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || skip[path] {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		file := carriedFile{Name: strings.TrimPrefix(path, dir+"/"), Mode: info.Mode()}
		if !info.IsDir() {
			file.Content, err = os.ReadFile(path)
		}
		packed = append(packed, file)
		return err
	})
	return packed, err
}

func unpack(dir string, packed []carriedFile) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range packed {
		if file.Mode.IsDir() {
			err = root.Mkdir(file.Name, 0o777)
		} else {
			err = root.WriteFile(file.Name, file.Content, file.Mode.Perm())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
