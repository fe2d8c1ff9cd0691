package tune

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

const formatVersion = 1

// Winner is one line of a tuning file. Each line stands alone, so that two
// files merge by taking the lines of both.
type Winner struct {
	Version      int     `json:"version"`
	Problem      string  `json:"problem"`
	Arch         string  `json:"arch"`
	ComputeUnits int     `json:"compute_units"`
	Chiplets     int     `json:"chiplets"`
	Params       Params  `json:"params"`
	Seconds      float64 `json:"seconds"`
	GPU          string  `json:"gpu,omitempty"` // for readers
}

// Fits reports whether the winner was found on a GPU like d.
func (w Winner) Fits(d gpu.Device) bool {
	return w.Arch == d.Arch && w.ComputeUnits == d.ComputeUnits && w.Chiplets == d.Chiplets
}

func compareKeys(a, b Winner) int {
	return cmp.Or(cmp.Compare(a.Arch, b.Arch), cmp.Compare(a.ComputeUnits, b.ComputeUnits),
		cmp.Compare(a.Chiplets, b.Chiplets), cmp.Compare(a.Problem, b.Problem))
}

// FileOf is the path of a target's tuning file.
func FileOf(project *manifest.Project, target *manifest.Target) string {
	path := cmp.Or(target.TuningFile, target.Name+".tuning.jsonl")
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(project.Dir, path)
}

// Load reads a tuning file, which need not exist. Of lines with one key, as a
// merge leaves them, the fastest counts.
func Load(view *files.View, path string) ([]Winner, error) {
	data, err := view.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var winners []Winner
	for i, line := range bytes.Split(data, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		winner, err := parseWinner(line)
		if err != nil {
			return nil, diag.Usagef("%s:%d: %v", path, i+1, err)
		}
		winners = append(winners, winner)
	}
	slices.SortFunc(winners, func(a, b Winner) int {
		return cmp.Or(compareKeys(a, b), cmp.Compare(a.Seconds, b.Seconds), cmp.Compare(a.Params.String(), b.Params.String()))
	})
	return slices.CompactFunc(winners, func(a, b Winner) bool { return compareKeys(a, b) == 0 }), nil
}

func parseWinner(line []byte) (w Winner, err error) {
	if bytes.HasPrefix(line, []byte("<<<<<<<")) {
		return w, errors.New("a merge conflict; keep the lines of both sides, and remove the markers")
	}
	if err := json.Unmarshal(line, &w); err != nil {
		return w, err
	}
	if w.Version != formatVersion {
		return w, fmt.Errorf("format %d is not known; this hipbuild reads format %d", w.Version, formatVersion)
	}
	if d, err := gpu.Complete(gpu.Device{Arch: w.Arch, ComputeUnits: w.ComputeUnits, Chiplets: w.Chiplets}); err != nil {
		return w, err
	} else if d.Arch != w.Arch {
		return w, fmt.Errorf("write the arch %q as %q", w.Arch, d.Arch)
	}
	return w, cmp.Or(CheckProblem(w.Problem), w.Params.Admit(w.Params))
}

// Record adds a winner to a tuning file, in place of any with its key.
func Record(path string, winner Winner) error {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// Jobs that tune other problems may finish at the same moment. Locking the
	// folder leaves no file behind; where that fails, the write is still atomic.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		defer func() { _ = folder.Close() }()
		_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX)
	}
	winners, err := Load(files.Open(""), path)
	if err != nil {
		return err
	}
	winner.Version = formatVersion
	if i, found := slices.BinarySearchFunc(winners, winner, compareKeys); found {
		winners[i] = winner
	} else {
		winners = slices.Insert(winners, i, winner)
	}
	// The others' lines stay as they are, with any fields that a person has added.
	earlier, _ := files.ReadRegular(path)
	lines := map[string][]byte{}
	for line := range bytes.Lines(earlier) {
		if w, err := parseWinner(line); err == nil && compareKeys(w, winner) != 0 {
			lines[fmt.Sprint(w)] = bytes.TrimSpace(line)
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, w := range winners {
		if line := lines[fmt.Sprint(w)]; line != nil {
			fmt.Fprintf(&text, "%s\n", line)
		} else if err := encoder.Encode(w); err != nil {
			return err
		}
	}
	return files.WriteAtomic(path, text.Bytes(), 0o666)
}
