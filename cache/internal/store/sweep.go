package store

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	partialDir = "partial"
	lockDir    = "locks"

	// abandonedAfter is far longer than a live writer or lock holder stays silent.
	abandonedAfter = time.Hour
)

// Item is a stored file.
type Item struct {
	Area Area
	ID   ID
	Size int64
	Used time.Time
}

// List returns every stored file. Files that vanish meanwhile are left out.
func (s *Store) List() ([]Item, error) {
	var items []Item
	for _, area := range []Area{Entries, Blobs} {
		err := filepath.WalkDir(filepath.Join(s.dir, string(area)), func(path string, d fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil || !d.Type().IsRegular() {
				return err
			}
			id, err := hex.DecodeString(d.Name())
			if err != nil || len(id) != len(ID{}) || path != s.Path(area, ID(id)) {
				return nil //nolint:nilerr // not a file of ours
			}
			if info, err := d.Info(); err == nil {
				items = append(items, Item{Area: area, ID: ID(id), Size: info.Size(), Used: info.ModTime()})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Sweep removes the partial files and locks that killed processes left behind.
func (s *Store) Sweep() {
	for name, isOurs := range map[string]func(string) bool{partialDir: isPartialName, lockDir: isLockName} {
		dir := filepath.Join(s.dir, name)
		left, _ := os.ReadDir(dir)
		for _, d := range left {
			if info, err := d.Info(); err == nil && info.Mode().IsRegular() && isOurs(d.Name()) && time.Since(info.ModTime()) > abandonedAfter {
				_ = os.Remove(filepath.Join(dir, d.Name()))
			}
		}
	}
}

// isPartialName knows what rand.Text returns.
func isPartialName(name string) bool {
	return len(name) == 26 && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// isLockName knows the locks of keys. The few with other names are used again.
func isLockName(name string) bool {
	id, err := hex.DecodeString(name)
	return err == nil && len(id) == len(ID{})
}
