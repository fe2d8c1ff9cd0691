package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

const (
	maxTargets    = 10_000
	maxGenerators = 2_000
)

// ErrNotFound is what Find's error wraps when there is no manifest.
var ErrNotFound = errors.New("no " + FileName)

// Options are the settings that a manifest is read with.
type Options struct {
	Set       []string                         // each K=V, as given to --option
	LookupEnv func(name string) (string, bool) // nil means os.LookupEnv
}

// Find returns the path of the manifest in dir or the nearest folder above it.
func Find(dir string) (string, error) {
	start, err := physical(dir)
	if err != nil {
		return "", diag.Usage(err)
	}
	// A subfolder that is a link to elsewhere has its project above the link.
	asNamed, _ := filepath.Abs(dir)
	for _, dir := range []string{start, asNamed} {
		for previous := ""; dir != previous; previous, dir = dir, filepath.Dir(dir) {
			if _, err := os.Lstat(filepath.Join(dir, FileName)); err == nil {
				return filepath.Join(dir, FileName), nil
			}
		}
	}
	hint := "`hipbuild init` writes one"
	entries, _ := os.ReadDir(start)
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); name == FileName || name == FileName+".txt" {
			hint = fmt.Sprintf("rename %s to %s", entry.Name(), FileName)
		}
	}
	return "", diag.Usagef("%w in %s or any folder above it; %s", ErrNotFound, start, hint)
}

// physical resolves links, so that ".." means here what it means to a compiler.
func physical(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// Load reads and checks a manifest.
func Load(path string, opts Options) (*Project, error) {
	dir, err := physical(filepath.Dir(path))
	if err != nil {
		return nil, diag.Usage(err)
	}
	path = filepath.Join(dir, filepath.Base(path))
	data, err := readLimited(path)
	if err != nil {
		return nil, diag.Usage(err)
	}
	return parse(path, data, opts)
}

// Default is the project of a folder without a manifest: default settings and no targets.
func Default(dir string) (*Project, error) {
	dir, err := physical(dir)
	if err != nil {
		return nil, diag.Usage(err)
	}
	p, err := parse(filepath.Join(dir, FileName), []byte("[cache]"), Options{})
	if err == nil {
		p.At = Place{} // there is no file to point into
	}
	return p, err
}

func readLimited(path string) ([]byte, error) {
	if err := files.CheckRegular(path); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, tomldoc.MaxSize+1))
	return data, errors.Join(err, f.Close())
}

func parse(path string, data []byte, opts Options) (*Project, error) {
	r := &reader{dir: filepath.Dir(path), grammar: grammar(), keys: map[*tomldoc.Node]*key{}, lookupEnv: opts.LookupEnv}
	if r.lookupEnv == nil {
		r.lookupEnv = os.LookupEnv
	}
	doc, err := tomldoc.Parse(displayName(path), data, r.grammar.isPath)
	if err != nil {
		return nil, err
	}
	r.file = &file{Document: doc, origins: map[origin]*tomldoc.Node{}}
	// A newer format comes first: it explains the unknown keys.
	if format := doc.Root.Field("format"); r.number(format) > formatVersion {
		r.fail(format, "update hipbuild", "the manifest has format %d, and this hipbuild reads up to %d", r.number(format), formatVersion)
	}
	if r.checkShape(doc.Root, r.grammar, ""); r.err != nil {
		return nil, r.err
	}
	p := r.readProject(doc.Root, path, opts)
	if err := cmp.Or(r.unset, r.err); err != nil {
		return nil, err
	}
	if err := p.link(); err != nil {
		return nil, err
	}
	return p, nil
}

// displayName is the shortest name that leads to the file from the current folder.
func displayName(path string) string {
	if here, err := physical("."); err == nil {
		if relative, err := filepath.Rel(here, path); err == nil && len(relative) < len(path) {
			return relative
		}
	}
	return path
}
