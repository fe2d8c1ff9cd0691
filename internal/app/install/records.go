package install

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

// recordsFolder holds, below a prefix, each project's record of its files.
const recordsFolder = "share/hipbuild/installed"

// NoteReplacement says that hipbuild is about to give a file other content. If the file is
// as it was installed, the next installation may then replace it, and takes it for no edit.
func NoteReplacement(path string, next []byte) error {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(absolute); err != nil {
		return err
	}
	for prefix := path; prefix != "/"; {
		prefix = filepath.Dir(prefix)
		records, _ := os.ReadDir(filepath.Join(prefix, recordsFolder))
		for _, entry := range records {
			record := owned.Open(prefix, filepath.Join(prefix, recordsFolder, entry.Name()))
			if record.Wrote(path, owned.ContentOf(path)) {
				err = errors.Join(err, record.Note(path, owned.File(cache.Sum(next))))
			}
		}
	}
	return err
}
