package cmakebuild

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// obeyKeys removes the objects that were built under other trusted keys than those of id, since
// the build tool would take them for up to date. Its clean target would remove more than they make.
func (t *Tree) obeyKeys(id string) error {
	stamp := filepath.Join(t.Dir, privateFolder, "hipbuild-trusted-keys.txt")
	if last, _ := files.ReadRegular(stamp); string(last) == id {
		return nil
	}
	if id == "" {
		return os.Remove(stamp)
	}
	var errs []error
	walkTree(t.Dir, func(string) {}, func(private string) {
		errs = append(errs, filepath.WalkDir(private, func(path string, entry fs.DirEntry, err error) error {
			ofTarget := strings.Contains(strings.TrimPrefix(path, private), ".dir/")
			if err == nil && ofTarget && !entry.IsDir() && slices.Contains([]string{".o", ".pch", ".gch"}, filepath.Ext(path)) {
				return os.Remove(path)
			}
			return err
		}))
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return files.WriteAtomic(stamp, []byte(id), 0o666)
}
