package build

import (
	"bytes"
	"context"
	"encoding/json"
	"path"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/planner"
)

const compileCommandsFile = "compile_commands.json"

type compileCommand struct {
	Directory string   `json:"directory"`
	File      string   `json:"file"`
	Arguments []string `json:"arguments"`
}

// writeCompileCommands lists each source once, with its AMD command where it
// has one: clangd understands clang's flags, and takes one command per file.
func (e *execution) writeCompileCommands(ctx context.Context, plan *planner.Plan) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	text.WriteString("[\n")
	listed := map[string]bool{}
	for _, vendor := range []gpu.Vendor{gpu.AMD, gpu.NVIDIA} {
		for _, t := range plan.Targets {
			if t.Vendor != vendor {
				continue
			}
			for _, c := range t.Compiles() {
				if listed[c.Source] {
					continue
				}
				if len(listed) > 0 {
					text.WriteString(",")
				}
				listed[c.Source] = true
				arguments := e.r.Expand(e.drivers[vendor].Command(c, path.Base(c.Source)+".o"))
				if err := encoder.Encode(compileCommand{Directory: e.Project.Dir, File: e.Abs(c.Source), Arguments: arguments}); err != nil {
					return err
				}
			}
		}
	}
	text.WriteString("]\n")
	return e.r.Write(ctx, e.r.Bytes(text.Bytes()), path.Join(runner.Build, compileCommandsFile))
}
