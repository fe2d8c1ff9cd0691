package nvcc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func (s *Splitter) preprocess(ctx context.Context, p *pipeline, st *step, args []string) (*runner.Action, error) {
	for _, macro := range p.archDefines[st.arch] {
		args = append(args, "-D"+macro)
	}
	a, err := s.host.Compile(ctx, p.labelOf(st), args)
	if err != nil || len(st.outputs) != 1 {
		return a, err
	}
	maps := s.prefixMaps(args)
	if a.Outputs = []string{boundariesName}; st.arch != "" {
		a.Outputs = append(a.Outputs, outlineName)
	}
	a.Salt = slices.Concat(a.Salt, []string{"map line markers"}, s.r.Checkout().Folders)
	s.withSnapshot(a, p.inv.source, st.outputs[0])
	a.Func = func(_ context.Context, work string) error {
		path := filepath.Join(work, st.outputs[0])
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if mapped := mapLineMarkers(text, maps); mapped != nil {
			text = mapped
		}
		text, boundaries := withoutIdleMarkers(text)
		listed, _ := json.Marshal(boundaries)
		err = errors.Join(files.WriteAtomic(path, text, 0o666), os.WriteFile(filepath.Join(work, boundariesName), listed, 0o666))
		if st.arch == "" || err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(work, outlineName), outlineOf(text, s.r.Checkout()).encode(), 0o666)
	}
	return a, nil
}

func (s *Splitter) prefixMaps(args []string) [][2]string {
	maps := hostcc.PrefixMaps(args)
	for i := range maps {
		maps[i][0] = s.r.Expand(maps[i][:1])[0]
	}
	return maps
}

// mapLineMarkers applies -ffile-prefix-map to preprocessed text, which gcc does
// not, and drops the marker by which -g names the current folder. It returns nil if nothing changes.
func mapLineMarkers(text []byte, maps [][2]string) (mapped []byte) {
	copied, at := 0, 0
	replace := func(from, to int, with string) {
		if mapped == nil {
			mapped = make([]byte, 0, len(text))
		}
		mapped, copied = append(append(mapped, text[copied:from]...), with...), to
	}
	for line := range bytes.Lines(text) {
		name, isMarker := markerName(line)
		if isMarker && bytes.HasSuffix(line, []byte("//\"\n")) {
			replace(at, at+len(line), "")
			name = 0
		}
		for i := 0; name > 0 && i < len(maps); i++ {
			if from := preamble.Quote(maps[i][0]); bytes.HasPrefix(line[name:], []byte(from)) {
				replace(at+name, at+name+len(from), preamble.Quote(maps[i][1]))
				break
			}
		}
		at += len(line)
	}
	if mapped != nil {
		replace(len(text), len(text), "")
	}
	return mapped
}

// markerName reports whether a line is like `# 12 "file" 3`, and where the name starts if it has one.
func markerName(line []byte) (name int, isMarker bool) {
	if len(line) < 3 || line[0] != '#' || line[1] != ' ' || line[2] < '0' || line[2] > '9' {
		return 0, false
	}
	return bytes.IndexByte(line, '"') + 1, true
}
