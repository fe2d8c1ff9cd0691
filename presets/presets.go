// Package presets adds hipbuild's presets to a CMake project.
//
// They go into CMakeUserPresets.json, the file that CMake sets aside for one
// machine. The project's CMakePresets.json is read for its names and never written.
package presets

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	// FileName is the file that Write changes.
	FileName    = "CMakeUserPresets.json"
	projectFile = "CMakePresets.json"

	// lowestVersion is the first to have workflow presets, and is CMake 3.25's.
	lowestVersion = 6
	// markerKey is the entry in a preset's "vendor" object that records what hipbuild wrote.
	markerKey = "hipbuild"
)

// Preset is a configure, build, test and workflow preset of one name.
type Preset struct {
	Name          string
	DisplayName   string
	Generator     string // may be empty
	BinaryDir     string // absolute
	ToolchainFile string // absolute
	Variables     map[string]string
	Typed         map[string]TypedValue // further variables
}

// TypedValue is the value of a cache variable, with its type.
type TypedValue struct {
	Type, Value string
}

// Write replaces hipbuild's presets in source and keeps all else. It returns
// the names used: one that the project has taken gets the prefix "hipbuild-".
func Write(source string, presets []Preset) ([]string, error) {
	path := filepath.Join(source, FileName)
	user, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	project, err := readDocument(filepath.Join(source, projectFile))
	if err != nil {
		return nil, err
	}
	taken, seen := map[string]bool{}, map[string]bool{}
	if err := errors.Join(user.collectNames(source, taken, seen), project.collectNames(source, taken, seen)); err != nil {
		return nil, err
	}
	var names []string
	added := map[string][]any{}
	for _, p := range presets {
		for taken[p.Name] {
			p.Name = "hipbuild-" + p.Name
		}
		names = append(names, p.Name)
		for kind, entry := range p.entries(source) {
			added[kind] = append(added[kind], entry)
		}
	}
	content, err := user.with(added, names)
	if err != nil || bytes.Equal(content, user.text) {
		return names, err
	}
	mode := fs.FileMode(0o666)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, err
		}
	}
	return names, files.WriteAtomic(path, content, mode)
}

type object = map[string]any

func (p Preset) entries(source string) map[string]object {
	variables := object{}
	for name, value := range p.Variables {
		variables[name] = escape(value)
	}
	for name, v := range p.Typed {
		variables[name] = object{"type": v.Type, "value": escape(v.Value)}
	}
	entries := map[string]object{
		"configurePresets": {
			"displayName": p.DisplayName, "binaryDir": fromSource(source, p.BinaryDir),
			"toolchainFile": fromSource(source, p.ToolchainFile), "cacheVariables": variables,
		},
		"buildPresets": {"configurePreset": p.Name},
		"testPresets":  {"configurePreset": p.Name, "output": object{"outputOnFailure": true}},
		"workflowPresets": {"steps": []object{
			{"type": "configure", "name": p.Name}, {"type": "build", "name": p.Name}, {"type": "test", "name": p.Name},
		}},
	}
	if p.Generator != "" {
		entries["configurePresets"]["generator"] = p.Generator
	}
	for _, entry := range entries {
		entry["name"] = p.Name
		entry["vendor"] = object{markerKey: object{"version": 2, "digest": digest(entry)}}
	}
	return entries
}

func fromSource(source, path string) string {
	if rest, inside := strings.CutPrefix(path, source+"/"); inside {
		return "${sourceDir}/" + escape(rest)
	}
	return escape(path)
}

func escape(s string) string { return strings.ReplaceAll(s, "$", "${dollar}") }

// with renders the document with hipbuild's old presets replaced by added.
// An old one stays as long as one of the user's names it.
func (d *document) with(added map[string][]any, names []string) ([]byte, error) {
	var users []byte
	for _, kind := range kinds() {
		for _, e := range d.presets[kind] {
			if !e.ours {
				users = append(users, e.raw...)
			}
		}
	}
	out := object{}
	for key, value := range d.fields {
		out[key] = value
	}
	out["version"] = max(d.version, lowestVersion)
	for _, kind := range kinds() {
		list := []any{}
		for _, e := range d.presets[kind] {
			if !e.ours || !slices.Contains(names, e.Name) && bytes.Contains(users, fmt.Appendf(nil, "%q", e.Name)) {
				list = append(list, e.raw)
			}
		}
		if list = append(list, added[kind]...); len(list) > 0 || out[kind] != nil {
			out[kind] = list
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(out)
	return text.Bytes(), err
}
