package files

import (
	"errors"
	"io/fs"
	"os"
)

var errNotRegular = errors.New("it is a pipe, socket or device, and not a regular file")

// CheckRegular refuses a file whose reading could wait, or never end.
func CheckRegular(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode().IsRegular() || info.IsDir() {
		return nil // reading it tells what is wrong
	}
	if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
		return nil
	}
	return &fs.PathError{Op: "read", Path: path, Err: errNotRegular}
}

// ReadRegular is os.ReadFile for a file that CheckRegular accepts.
func ReadRegular(path string) ([]byte, error) {
	if err := CheckRegular(path); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
