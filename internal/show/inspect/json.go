package inspect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// encode is a value as it stands at a depth of an indented document.
func encode(value any, depth int) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat("  ", depth), "  ")
	_ = encoder.Encode(value) // these types hold nothing that JSON lacks
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

func writeDocument(w io.Writer, value any) error {
	_, err := fmt.Fprintf(w, "%s\n", encode(value, 0))
	return err
}

// writeJSON goes a module at a time, as the whole can take more memory than the files' kernels.
func (q *query) writeJSON(ctx context.Context, out io.Writer, paths []string) error {
	w, total := bufio.NewWriter(out), groups{}
	fmt.Fprintf(w, "{\n  \"version\": %d,\n  \"files\": [", reportVersion)
	separator := ""
	err := eachEntry(ctx, paths, func(e entry) error {
		q.narrow(e.File)
		total.add(e, nil)
		fmt.Fprintf(w, "%s\n    {\n      \"name\": %s,\n      \"kind\": %s,\n", separator, encode(e.name, 0), encode(e.Kind, 0))
		if separator = ","; e.Kpack != nil {
			fmt.Fprintf(w, "      \"kpack\": %s,\n", encode(e.Kpack, 3))
		}
		fmt.Fprint(w, `      "modules": [`)
		for i, m := range e.Modules {
			for j := range m.Images {
				image := &m.Images[j]
				slices.SortStableFunc(image.Kernels, q.compare)
				image.Kernels = image.Kernels[:min(len(image.Kernels), cmp.Or(q.Top, len(image.Kernels)))]
			}
			fmt.Fprintf(w, "%s\n        %s", strings.Repeat(",", min(i, 1)), encode(m, 4))
		}
		_, err := fmt.Fprint(w, "\n      ]\n    }")
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "\n  ],\n  \"total\": %s\n}\n", encode(total, 1))
	return w.Flush()
}
