package presets

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

func kinds() []string {
	return []string{"configurePresets", "buildPresets", "testPresets", "packagePresets", "workflowPresets"}
}

// document is a presets file. What hipbuild does not understand stays raw.
type document struct {
	path     string
	text     []byte
	fields   map[string]json.RawMessage
	version  int
	includes []string
	presets  map[string][]entry
}

type entry struct {
	Name string
	raw  json.RawMessage
	ours bool
}

// readDocument takes a file that does not exist for an empty one.
func readDocument(path string) (*document, error) {
	d := &document{path: path, presets: map[string][]entry{}}
	var err error
	if d.text, err = files.ReadRegular(path); errors.Is(err, fs.ErrNotExist) {
		return d, nil
	} else if err != nil {
		return nil, err
	}
	decode := func(data []byte, into any) {
		if err == nil && len(bytes.TrimSpace(data)) > 0 {
			err = json.Unmarshal(data, into)
		}
	}
	decode(bytes.TrimPrefix(d.text, []byte("\ufeff")), &d.fields)
	decode(d.fields["version"], &d.version)
	decode(d.fields["include"], &d.includes)
	for _, kind := range kinds() {
		var list []json.RawMessage
		decode(d.fields[kind], &list)
		for _, raw := range list {
			e := entry{raw: raw}
			decode(raw, &e)
			e.ours = isAsWritten(kind, raw)
			d.presets[kind] = append(d.presets[kind], e)
		}
	}
	if err != nil {
		return nil, diag.Usagef("%s is not a valid presets file (%v); no preset was written", path, err)
	}
	return d, nil
}

var parentVariable = lazyregexp.New(`\$penv\{([^}]*)\}`)

// collectNames notes the names in the document and those that it includes, but for hipbuild's own.
func (d *document) collectNames(source string, taken, seen map[string]bool) error {
	seen[d.path] = true
	for _, list := range d.presets {
		for _, e := range list {
			if !e.ours || d.path != filepath.Join(source, FileName) {
				taken[e.Name] = true
			}
		}
	}
	dir := filepath.Dir(d.path)
	macros := strings.NewReplacer("${sourceDir}", source, "${sourceParentDir}", filepath.Dir(source),
		"${sourceDirName}", filepath.Base(source), "${fileDir}", dir, "${hostSystemName}", "Linux", "${dollar}", "$")
	for _, path := range d.includes {
		path = parentVariable.ReplaceAllStringFunc(macros.Replace(path), func(macro string) string {
			return os.Getenv(parentVariable.FindStringSubmatch(macro)[1])
		})
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if path = filepath.Clean(path); seen[path] {
			continue
		}
		included, err := readDocument(path)
		if err == nil {
			err = included.collectNames(source, taken, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
