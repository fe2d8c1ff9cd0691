package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
)

// SurveyVersion is the version of the format that `probe --json` prints.
const SurveyVersion = 1

// Saved reads the output of rocminfo, nvidia-smi, `scontrol show nodes` or
// `hipbuild probe --json`, and tells by itself which it is.
func Saved(data []byte) (Survey, error) {
	text := strings.NewReplacer("\r", "", "\u00a0", " ", "\ufeff", "").Replace(string(data))
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		return parseSurveyJSON(text)
	case agentHeading.MatchString(text):
		return parseROCmInfo(text), nil
	case nodeStart.MatchString(text):
		return parseScontrol(text), nil
	}
	s := parseNVIDIASMI(text)
	if len(s.GPUs)+len(s.Warnings) == 0 && !strings.Contains(text, "No devices were found") {
		return s, errors.New("not the output of rocminfo, nvidia-smi, `scontrol show nodes` or `hipbuild probe --json`")
	}
	return s, nil
}

func parseSurveyJSON(text string) (Survey, error) {
	var saved struct {
		Version int
		Survey
	}
	err := json.Unmarshal([]byte(text), &saved)
	switch {
	case err != nil:
		return Survey{}, err
	case saved.Version > SurveyVersion:
		return Survey{}, fmt.Errorf("format %d is from a newer hipbuild", saved.Version)
	case saved.GPUs == nil:
		return Survey{}, errors.New(`JSON without a list of "gpus"`)
	}
	for i := range saved.GPUs {
		found := &saved.GPUs[i]
		if found.Device, err = gpu.Complete(found.Device); err != nil {
			return Survey{}, fmt.Errorf("gpus[%d]: %w", i, err)
		}
	}
	return saved.Survey, nil
}
