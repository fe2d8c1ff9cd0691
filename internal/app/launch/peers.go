package launch

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// maxPeers keeps a build's launchers from each reading all of its sources. A
// target's entries are neighbours, so a block of them is a fair sample.
const maxPeers = 64

type databaseEntry struct {
	Directory, File, Command string
	Arguments                []string
}

// peers returns the compiles of this build that may share a precompiled header
// with this one, itself included. Only a compilation database knows them. The
// choice changes no result, so nothing comes to depend on that file.
func (l *launcher) peers() []*command {
	if len(l.command.sources) > 1 {
		return []*command{l.command}
	}
	var entries []databaseEntry
	if json.Unmarshal(findDatabase(l.dir), &entries) != nil {
		return nil
	}
	// Another folder's relative paths mean something else.
	entries = slices.DeleteFunc(entries, func(e databaseEntry) bool { return e.Directory != l.dir })
	own := slices.IndexFunc(entries, func(e databaseEntry) bool {
		return slices.Contains(l.typed, e.File) || slices.Contains(l.typed, strings.TrimPrefix(e.File, l.dir+"/"))
	})
	first := max(0, min(own/maxPeers*maxPeers, len(entries)-maxPeers))
	var peers []*command
	for _, entry := range entries[first:min(first+maxPeers, len(entries))] {
		args := entry.Arguments
		if args == nil {
			args, _ = shlex.Split(entry.Command)
		}
		if at := slices.Index(args, l.typed[0]); at >= 0 { // some databases show the launcher too
			if _, c, err := l.parse(args[at:], os.Getenv); err == nil {
				peers = append(peers, c)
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
