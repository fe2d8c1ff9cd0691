// Package verify tells whether a binary will load on a GPU, by the rules with
// which the vendor's runtime picks code.
package verify

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
)

const reportVersion = 1

// Report is the outcome for one file.
type Report struct {
	Version  int       `json:"version"`
	File     string    `json:"file"`
	OK       bool      `json:"ok"`
	Verdicts []Verdict `json:"gpus"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Verdict is the outcome for one GPU.
type Verdict struct {
	GPU      string    `json:"gpu"`
	OK       bool      `json:"ok"`
	Uses     []Use     `json:"uses,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// Use is code that the GPU will run.
type Use struct {
	File   string   `json:"file"`
	Target string   `json:"target"`
	Kind   gpu.Kind `json:"kind"`
}

// Problem is a reason why a file will not work on the GPU.
type Problem struct {
	File   string `json:"file"`
	Text   string `json:"text"` // completes a sentence that starts with File
	Remedy string `json:"remedy"`
}

func (p Problem) String() string { return fmt.Sprintf("%s %s\n    %s", p.File, p.Text, p.Remedy) }

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// WriteText prints the verdicts. The warnings are left to the caller.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, verdict := range r.Verdicts {
		if !verdict.OK {
			fmt.Fprintf(&text, "%s: will not load\n", verdict.GPU)
			for _, problem := range verdict.Problems {
				fmt.Fprintf(&text, "  %s\n", problem)
			}
			continue
		}
		fmt.Fprintf(&text, "%s: ok\n", verdict.GPU)
		for _, use := range verdict.Uses {
			how := string(use.Kind) + " code"
			if use.Kind == gpu.JIT {
				how = "compiled at first launch"
			}
			fmt.Fprintf(&text, "  %s: %s, %s\n", use.File, use.Target, how)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// sample joins the first few of a list.
func sample(items []string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
