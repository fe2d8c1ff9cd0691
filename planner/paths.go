package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

// IncludeDir is where a plan expects the headers that hipbuild supplies, such as <hipbuild/device.h>.
func IncludeDir(vendor gpu.Vendor) string {
	return path.Join(files.BuildMark, ".hipbuild", "include", string(vendor))
}

func (p *planner) vendorDir(vendor gpu.Vendor) string {
	return path.Join(files.BuildMark, p.Profile.Name, string(vendor))
}

// abs returns where a path of the plan lies on this machine.
func (p *planner) abs(file string) string {
	if rest, ok := strings.CutPrefix(file, files.BuildMark); ok {
		return path.Join(p.BuildDir, rest)
	}
	if path.IsAbs(file) {
		return file
	}
	return path.Join(p.Project.Dir, file)
}

// mark swaps the manifest's name for the build folder for the runner's.
func mark(word string) string { return manifest.Fill(word, manifest.BuildDir, files.BuildMark) }

func marked(words []string) []string {
	var result []string
	for _, word := range words {
		result = append(result, mark(word))
	}
	return result
}

// firstOfEach drops repeats from a list in which the first match wins.
func firstOfEach(words []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		repeat := seen[word]
		seen[word] = true
		return repeat
	})
}

// lastOfEach drops repeats from a list in which later items serve earlier ones.
func lastOfEach(words []string) []string {
	words = slices.Clone(words)
	slices.Reverse(words)
	words = firstOfEach(words)
	slices.Reverse(words)
	return words
}
