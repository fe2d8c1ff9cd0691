package probe

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// SurveyVersion is the version of the format that `probe --json` prints.
const SurveyVersion = 1

var (
	colourCode = lazyregexp.New("\x1b\\[[0-9;]*m")
	// What pdsh, clush and srun --label put before each line.
	nodeLabel   = lazyregexp.New(`^ *([a-z][\w.-]*\d[\w.-]*|\d+): (.*)`)
	archMention = lazyregexp.New(`\bgfx[0-9a-f]{3,5}\b`)
	// A line of a list that names a chip or a family, and no GPU; and a product anywhere in a line.
	familyLine     = lazyregexp.New(`(?im)^[ \t]*(gfx[\d-]+generic|(?:vega|navi|polaris) ?\d+|fiji|arcturus|aldebaran)[ \t]*$`)
	productMention = lazyregexp.New(`\b(?:Instinct|NVIDIA|Tesla) [A-Z]{1,2}\d+[A-Z]?\b`)
	partitionMode  = lazyregexp.New(`\b[DTQC]PX\b`)
)

// Saved reads what GPU tools and Slurm have printed, as people save or paste
// it, and tells by itself which tools they were. A GPU that it cannot identify gets a warning.
func Saved(data []byte) (Survey, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return Survey{}, errors.New("not text; save it as UTF-8, or a spreadsheet as CSV")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "…", "...").Replace(string(data))
	var s Survey
	recognised := false
	for _, part := range splitByNode(colourCode.ReplaceAllString(text, "")) {
		own, rest, isJSON, err := takeJSON([]byte(part))
		if err != nil {
			return Survey{}, err
		}
		text := string(rest)
		own.mergeText(text)
		s.append(own)
		recognised = recognised || isJSON || agentHeading.MatchString(text) || nodeStart.MatchString(text) ||
			strings.Contains(text, "No devices were found") || strings.HasPrefix(text, "gfx000")
	}
	if !recognised && len(s.GPUs)+len(s.Warnings) == 0 {
		return s, errors.New("not the output of rocminfo, amd-smi, rocm-smi, amdgpu-arch, nvidia-smi, `scontrol show nodes` or `hipbuild probe --json`")
	}
	s.warnOfOtherArchs(text)
	s.Warnings = withoutRepeats(s.Warnings)
	return s, nil
}

// splitByNode sorts labelled lines by their node, after the lines that have no label.
func splitByNode(text string) []string {
	parts, places := [][]string{nil}, map[string]int{}
	for line := range strings.Lines(text) {
		at := 0
		if m := nodeLabel.FindStringSubmatch(line); m != nil {
			if places[m[1]] == 0 {
				places[m[1]], parts = len(parts), append(parts, nil)
			}
			at, line = places[m[1]], m[2]+"\n"
		}
		parts[at] = append(parts[at], line)
	}
	texts := make([]string, len(parts))
	for i, lines := range parts {
		texts[i] = strings.Join(lines, "")
	}
	return texts
}

func (s *Survey) append(other Survey) {
	s.GPUs, s.Notes, s.Warnings = append(s.GPUs, other.GPUs...), append(s.Notes, other.Notes...), append(s.Warnings, other.Warnings...)
}

// mergeText adds every listing in text, the more telling ones first.
func (s *Survey) mergeText(text string) {
	if agentHeading.MatchString(text) {
		s.merge(parseROCmInfo(text))
	}
	if nodeStart.MatchString(text) {
		s.merge(parseScontrol(text))
	}
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.Trim(line, " >\n")) // a tab may stand for an empty cell
	}
	trimmed := make([]string, len(lines))
	for i, line := range lines {
		trimmed[i] = strings.TrimSpace(line)
	}
	listings := takeListings(trimmed)
	for i := range lines {
		if trimmed[i] == "" || strings.Contains(lines[i], "=") { // the latter is Slurm's, or a command
			lines[i] = ""
		}
	}
	partitioned := partitionMode.MatchString(text)
	for _, listing := range append([][]sighting{readRows(lines)}, listings...) {
		for i := range listing {
			listing[i].partitioned = partitioned
		}
		s.merge(surveyOf(listing))
	}
}

// merge takes another tool's listing of the same node. Each GPU that is listed
// already stands for one of its arch in other, and lends it what it lacks.
func (s *Survey) merge(other Survey) {
	listed := len(s.GPUs)
	matched := make([]bool, listed)
	for _, found := range other.GPUs {
		at := 0
		for at < listed && (matched[at] || !mayBeSame(s.GPUs[at], found)) {
			at++
		}
		if at == listed {
			s.GPUs = append(s.GPUs, found)
		} else if matched[at] = true; s.GPUs[at].ComputeUnits == 0 && found.ComputeUnits != 0 {
			s.GPUs[at] = found
		}
	}
	s.Warnings = append(s.Warnings, other.Warnings...)
}

func mayBeSame(a, b GPU) bool {
	first, isProduct := gpu.Lookup(a.Name)
	second, bothAre := gpu.Lookup(b.Name)
	return a.Arch == b.Arch && (!isProduct || !bothAre || first == second)
}

// warnOfOtherArchs is the net below the readers: a form that none knows may still name a GPU.
func (s *Survey) warnOfOtherArchs(text string) {
	const unlisted = "the text mentions %s, but in no listing of GPUs that is understood"
	for _, mention := range archMention.FindAllString(text, -1) {
		arch := plainArch(mention)
		if _, err := gpu.ParseTarget(arch); err == nil && !slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.Arch == arch || g.PhysicalArch == arch }) {
			s.warnf(unlisted, mention)
		}
	}
	for _, line := range familyLine.FindAllString(text, -1) {
		s.warnf("%s is left out: it names no GPU's arch, as gfx906 does", strings.TrimSpace(line))
	}
	warned := func(mention string) bool {
		return slices.ContainsFunc(s.Warnings, func(warning string) bool { return strings.Contains(warning, mention) })
	}
	for _, mention := range productMention.FindAllString(text, -1) {
		if product, known := gpu.Lookup(mention); known && !warned(mention) && !slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.Arch == product.Arch || g.PhysicalArch == product.Arch }) {
			s.warnf(unlisted, mention)
		}
	}
}

func withoutRepeats(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(texts, func(text string) bool {
		repeat := seen[text]
		seen[text] = true
		return repeat
	})
}
