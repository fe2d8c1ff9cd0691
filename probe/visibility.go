package probe

import (
	"slices"
	"strconv"
	"strings"
)

// visibleAMD applies the two layers of ROCm. The second counts what the first
// left. Either hides every GPU when it is empty, the second from ROCm 5.6 on.
func (m machine) visibleAMD(gpus []GPU, s *Survey) []GPU {
	if list, set := m.view.LookupEnv("ROCR_VISIBLE_DEVICES"); set {
		gpus = applyMask(gpus, "ROCR_VISIBLE_DEVICES", list, endAtRepeat, s)
	}
	for i := range gpus {
		gpus[i].ordinal = i
	}
	for _, variable := range []string{"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} {
		if list, set := m.view.LookupEnv(variable); set {
			return applyMask(gpus, variable, list, skipRepeat, s)
		}
	}
	return gpus
}

func (m machine) visibleNVIDIA(gpus []GPU, s *Survey) []GPU {
	list, set := m.view.LookupEnv("CUDA_VISIBLE_DEVICES")
	if !set || len(gpus) == 0 {
		return gpus
	}
	mixed := slices.ContainsFunc(gpus, func(g GPU) bool { return g.Name != gpus[0].Name })
	if strings.HasPrefix(list, "MIG-") {
		// An instance has its parent's arch, and a share of its SMs that is not told.
		if mixed {
			s.warnf("CUDA_VISIBLE_DEVICES names a MIG instance of one of several unlike GPUs; all are listed")
		} else {
			gpus = gpus[:1]
		}
		for i := range gpus {
			gpus[i].Name, gpus[i].UUID = gpus[i].Name+" MIG", ""
			gpus[i].ComputeUnits, gpus[i].Chiplets = 0, 0
		}
		return gpus
	}
	byIndex := list != "" && !strings.HasPrefix(list, "GPU-")
	if mixed && byIndex && m.view.Getenv("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" {
		s.warnf("CUDA_VISIBLE_DEVICES is read in nvidia-smi's order, while CUDA counts the fastest GPU first; set CUDA_DEVICE_ORDER=PCI_BUS_ID to make them agree")
	}
	return applyMask(gpus, "CUDA_VISIBLE_DEVICES", list, noneAfterRepeat, s)
}

// repeatRule is what a runtime does with a GPU that a list names twice.
type repeatRule int

const (
	endAtRepeat repeatRule = iota
	skipRepeat
	noneAfterRepeat // CUDA then fails with "invalid device ordinal"
)

// applyMask keeps the GPUs that a list names, in its order, up to its first bad entry.
func applyMask(gpus []GPU, variable, list string, rule repeatRule, s *Survey) []GPU {
	var visible []GPU
	taken := map[int]bool{}
	for token := range strings.SplitSeq(list, ",") {
		i, ok := indexOf(gpus, strings.TrimSpace(token))
		if ok && taken[i] && rule == noneAfterRepeat {
			visible, taken = nil, nil
			break
		}
		if !ok || (taken[i] && rule == endAtRepeat) {
			break
		}
		if !taken[i] {
			taken[i] = true
			visible = append(visible, gpus[i])
		}
	}
	for i, hidden := range gpus {
		if !taken[i] {
			s.notef("%s is hidden by %s=%q", hidden, variable, list)
		}
	}
	return visible
}

// indexOf reads an index, or the start of one GPU's UUID.
func indexOf(gpus []GPU, token string) (int, bool) {
	if i, err := strconv.Atoi(token); err == nil {
		return i, i >= 0 && i < len(gpus)
	}
	index, matches := 0, 0
	for i, candidate := range gpus {
		if len(token) > len("GPU-") && strings.HasPrefix(strings.ToLower(candidate.UUID), strings.ToLower(token)) {
			index = i
			matches++
		}
	}
	return index, matches == 1
}
