package probe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// jsonStart leaves out a prompt such as "[me@node7 ~]$".
var jsonStart = lazyregexp.New(`(?m)^[ \t]*(\{\s*["}]|\[\s*[{\]])`)

// takeJSON reads the JSON documents in text, and returns the text around them.
func takeJSON(text []byte) (s Survey, rest []byte, found bool, err error) {
	for read := 0; ; found = true {
		at := jsonStart.FindSubmatchIndex(text[read:])
		if at == nil {
			return s, append(rest, text[read:]...), found, nil
		}
		start := read + at[0]
		rest = append(rest, text[read:start]...)
		decoder := json.NewDecoder(bytes.NewReader(text[start:]))
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return s, nil, true, explainJSON(err, text, start)
		}
		one, err := readJSON(document)
		if err != nil {
			return s, nil, true, err
		}
		s.append(one)
		read = start + int(decoder.InputOffset())
	}
}

func explainJSON(err error, text []byte, start int) error {
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		line := 1 + bytes.Count(text[:min(len(text), start+int(syntax.Offset))], []byte("\n"))
		return fmt.Errorf("the JSON is broken at line %d; save the tool's output again, unedited", line)
	}
	return errors.New("the JSON comes to an unexpected end; it was cut short")
}

func readJSON(document []byte) (Survey, error) {
	var value any
	if err := json.Unmarshal(document, &value); err != nil {
		return Survey{}, errors.New("the JSON holds a number that is out of range")
	}
	object, _ := value.(map[string]any)
	if _, isOwn := object["gpus"]; isOwn {
		return readSurveyJSON(document)
	}
	// amd-smi prints a list, in later releases under "gpu_data". rocm-smi has a key for each card.
	items, _ := value.([]any)
	if list, ok := object["gpu_data"].([]any); ok {
		items = list
	}
	for _, key := range slices.SortedFunc(maps.Keys(object), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }) {
		if strings.HasPrefix(key, "card") {
			items = append(items, object[key])
		}
	}
	if len(items) == 0 {
		return Survey{}, errors.New(`JSON without a list of "gpus", and not amd-smi's or rocm-smi's`)
	}
	var all []sighting
	for _, item := range items {
		fields, _ := item.(map[string]any)
		if asic, ok := fields["asic"].(map[string]any); ok {
			fields = asic
		}
		seen := sighting{vendor: gpu.AMD}
		for _, label := range slices.Sorted(maps.Keys(fields)) {
			if value := fields[label]; value != nil && label != "uuid" { // amd-smi's is not the runtime's
				seen.set(label, fmt.Sprint(value))
			}
		}
		all = append(all, seen)
	}
	return surveyOf(all), nil
}

func readSurveyJSON(document []byte) (Survey, error) {
	var saved struct {
		Version int
		Survey
	}
	err := json.Unmarshal(document, &saved)
	if saved.Version > SurveyVersion {
		return Survey{}, fmt.Errorf("format %d is from a newer hipbuild", saved.Version)
	}
	if wrong := new(json.UnmarshalTypeError); errors.As(err, &wrong) {
		key := strings.ToLower(wrong.Field[strings.LastIndex(wrong.Field, ".")+1:])
		return Survey{}, fmt.Errorf("%q holds a kind of value that `hipbuild probe --json` never puts there", key)
	}
	for i := range saved.GPUs {
		found := &saved.GPUs[i]
		if found.Device, err = gpu.Complete(found.Device); err != nil {
			return Survey{}, fmt.Errorf("gpus[%d]: %w", i, err)
		}
	}
	return saved.Survey, nil
}
