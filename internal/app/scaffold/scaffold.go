// Package scaffold writes a first manifest for a folder.
package scaffold

import (
	_ "embed" // for the starter program
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
)

//go:embed starter/main.hip
var starter string

// Result tells what Init did.
type Result struct {
	Written []string // relative to the folder
	Notes   []string // what the user should check
}

type file struct{ name, content string }

// Init gives dir a manifest that fits what it holds, and a program if it holds none.
// It changes no file that exists.
func Init(dir string, gpus []string) (Result, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Result{}, err
	}
	if exists(dir, manifest.FileName) {
		return Result{}, diag.Usagef("%s exists already, and init overwrites nothing", filepath.Join(dir, manifest.FileName))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Result{}, err
	}
	d := draft{name: identifier(filepath.Base(dir)), gpus: gpus}
	var files []file
	if exists(dir, "CMakeLists.txt") {
		err = d.fitCMake(dir)
	} else {
		err = d.fitSources(dir)
	}
	if err != nil {
		return Result{}, err
	}
	if d.cmake == nil && len(d.targets) == 0 {
		d.targets = []*target{{name: d.name, kind: manifest.Executable, sources: []string{"src/**/*.hip"}}}
		files = append(files, file{"src/main.hip", starter})
		if !exists(dir, ".gitignore") {
			files = append(files, file{".gitignore", "/build/\n"})
		}
	}
	if above, err := manifest.Find(dir); err == nil {
		d.notes = append(d.notes, "commands in this folder no longer use "+above)
	}
	// The manifest comes last: while it is missing, init can be run again.
	result := Result{Notes: d.notes}
	for _, f := range append(files, file{manifest.FileName, d.render()}) {
		if err := create(filepath.Join(dir, f.name), f.content); err != nil {
			return result, err
		}
		result.Written = append(result.Written, f.name)
	}
	return result, nil
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

func create(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

var notInNames = lazyregexp.New(`[^\pL\pN_]+`)

// identifier makes a target's name from a file's or folder's.
func identifier(name string) string {
	const longest = 64
	runes := []rune(strings.Trim(notInNames.ReplaceAllString(name, "-"), "-"))
	if len(runes) == 0 {
		return "app"
	}
	return string(runes[:min(len(runes), longest)])
}
