// Package journal gathers what the launchers of another tool's build did, so
// that it can be shown as one build. Each launcher leaves one file in a folder.
package journal

import (
	"bytes"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// The variables through which a build asks its launchers for a journal.
const (
	DirVariable = "HIPBUILD_JOURNAL"
	// HeadersVariable names the folder whose headers are worth noting, if any are.
	HeadersVariable = "HIPBUILD_JOURNAL_HEADERS"
)

const extension = ".command"

// Command is one launcher's work. Its paths are absolute.
type Command struct {
	Kind            runner.Kind // Compile or Link
	Subject         string      // the source, or the linked file
	Inputs, Outputs []string
	Failed          bool
	PassedThrough   string // why it was left to the compiler, if it was
	Saved           time.Duration
	End             time.Time
	// Records are in the order that they finished. There is at least one.
	Records []*runner.Record
}

// stored is a Command with its edges as positions, since gob would copy a record for each of its dependents.
type stored struct {
	Command
	Deps [][]int
}

// Write adds a command to the journal in dir.
func Write(dir string, c Command) error {
	s := stored{Command: c, Deps: make([][]int, len(c.Records))}
	s.Records = nil
	position := map[*runner.Record]int{}
	for i, record := range c.Records {
		position[record] = i
	}
	for i, record := range c.Records {
		for _, dep := range record.Deps {
			if at, inside := position[dep]; inside {
				s.Deps[i] = append(s.Deps[i], at)
			}
		}
		flat := *record
		flat.Deps, flat.Commands, flat.Output = nil, nil, "" // the launcher has shown its words
		s.Records = append(s.Records, &flat)
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(s); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil { // the build has ended
		return err
	}
	return files.WriteAtomic(filepath.Join(dir, rand.Text()+extension), encoded.Bytes(), 0o666)
}

// Read returns a journal's commands, which are not yet joined.
func Read(dir string) (commands []Command, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), extension) {
			c, unreadable := readCommand(filepath.Join(dir, entry.Name()))
			if err = errors.Join(err, unreadable); unreadable == nil {
				commands = append(commands, c)
			}
		}
	}
	slices.SortFunc(commands, func(a, b Command) int { return strings.Compare(a.Subject, b.Subject) })
	return commands, err
}

func readCommand(path string) (Command, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Command{}, err
	}
	var s stored
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s); err != nil || len(s.Records) == 0 || len(s.Deps) != len(s.Records) {
		return Command{}, errors.New("a launcher of another version of hipbuild wrote " + path)
	}
	for i, record := range s.Records {
		for _, at := range s.Deps[i] {
			record.Deps = append(record.Deps, s.Records[at])
		}
	}
	return s.Command, nil
}

// Join makes a command's first actions wait for the last of each command whose outputs it read.
func Join(commands []Command) {
	makers := map[string][]*Command{}
	precompiled := map[runner.Label]*runner.Record{}
	for i, c := range commands {
		for _, output := range c.Outputs {
			makers[output] = append(makers[output], &commands[i])
		}
		for _, record := range c.Records {
			if record.Kind == runner.Precompile && record.Status == runner.Ran {
				precompiled[record.Label] = record
			}
		}
	}
	for _, c := range commands {
		var before []*runner.Record
		for _, input := range c.Inputs {
			for _, maker := range makers[input] {
				if maker.End.Before(c.End) { // else the reader had an older file, and edges might form a circle
					before = append(before, maker.Records[len(maker.Records)-1])
				}
			}
		}
		for _, record := range c.Records {
			if maker := precompiled[record.Label]; maker != nil && record.Status == runner.Cached {
				record.Deps = []*runner.Record{maker}
			} else if record.Deps == nil && record.Kind != runner.Query {
				record.Deps = before
			}
		}
	}
}
