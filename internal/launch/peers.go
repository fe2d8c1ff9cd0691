package launch

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/shlex"
)

// peers returns the compiles of this build that may share a precompiled header
// with this one, itself included. Only a compilation database knows them. The
// choice changes no result, so nothing comes to depend on that file.
func (l *launcher) peers() []*command {
	if len(l.command.sources()) > 1 {
		return []*command{l.command}
	}
	var entries []struct {
		Directory, Command string
		Arguments          []string
	}
	if json.Unmarshal(findDatabase(l.dir), &entries) != nil {
		return nil
	}
	var peers []*command
	for _, entry := range entries {
		if entry.Directory != l.dir { // its relative paths mean something else
			continue
		}
		args := entry.Arguments
		if args == nil {
			args, _ = shlex.Split(entry.Command)
		}
		if at := slices.Index(args, l.typed[0]); at >= 0 { // some databases show the launcher too
			if args, err := expandResponseFiles(args[at:]); err == nil {
				if c, err := parse(rebase(args, l.options.BaseDir, l.dir)); err == nil {
					peers = append(peers, c)
				}
			}
		}
	}
	return peers
}

// findDatabase looks upwards, since CMake's Makefiles compile in subfolders.
func findDatabase(dir string) []byte {
	for {
		data, err := os.ReadFile(filepath.Join(dir, "compile_commands.json"))
		if err == nil || dir == filepath.Dir(dir) {
			return data
		}
		dir = filepath.Dir(dir)
	}
}
