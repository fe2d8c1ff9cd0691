package builder

import (
	"bytes"
	"context"
	"encoding/json"
	"path"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/planner"
)

const (
	// standInDir holds empty headers that clang's CUDA mode includes, for toolkits that lack them.
	standInDir = runner.Build + "/" + workspace.StateFolder + "/include/clangd"
)

type compileCommand struct {
	Directory string   `json:"directory"`
	File      string   `json:"file"`
	Arguments []string `json:"arguments"`
}

// writeCompileCommands takes a signature that covers the plan.
func (e *execution) writeCompileCommands(ctx context.Context, plan *planner.Plan, signature []string) error {
	if e.NVIDIA != nil {
		for _, name := range []string{"curand_mtgp32_kernel.h", "texture_fetch_functions.h"} {
			if err := e.r.Write(ctx, e.r.Bytes(nil), path.Join(standInDir, name)); err != nil {
				return err
			}
		}
	}
	key := slices.Clone(signature)
	for _, t := range plan.Targets {
		for _, c := range oneOfEachSort(t.Compiles()) {
			key = append(key, e.editorCommand(t.Vendor, c)...)
		}
	}
	made, err := e.r.SkipUnchanged(ctx, workspace.CompileCommandsFile, key, func(context.Context) (runner.Part, error) {
		text, err := e.compileCommands(plan)
		return runner.Part{File: e.r.Bytes(text)}, err
	})
	if err != nil {
		return err
	}
	return e.r.Write(ctx, made.File, path.Join(runner.Build, workspace.CompileCommandsFile))
}

// compileCommands lists each source once, with its AMD command where it
// has one: clangd understands clang's flags, and takes one command per file.
func (e *execution) compileCommands(plan *planner.Plan) ([]byte, error) {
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
				arguments := e.r.Expand(e.editorCommand(vendor, c))
				if err := encoder.Encode(compileCommand{Directory: e.Project.Dir, File: e.Abs(c.Source), Arguments: arguments}); err != nil {
					return nil, err
				}
			}
		}
	}
	text.WriteString("]\n")
	return text.Bytes(), nil
}

// preprocessorFlag matches a flag that nvcc and clang read alike. The group is empty if its value is the next word.
var preprocessorFlag = lazyregexp.New(`^-(?:[DUI]|isystem|include|std=)(.*)`)

// editorCommand is the stock command, unless that is nvcc's. clangd takes
// none of nvcc's options, so it gets the same source in clang's CUDA mode.
func (e *execution) editorCommand(vendor gpu.Vendor, c planner.Compile) []string {
	output := path.Base(c.Source) + ".o"
	if vendor != gpu.NVIDIA || c.Language != planner.HIP {
		return e.drivers[vendor].Command(c, output)
	}
	command := []string{
		"clang++", "-x", "cuda", "--cuda-host-only", "-nocudalib", "--cuda-path=" + path.Dir(e.NVIDIA.IncludeDir),
		"-Wno-unknown-cuda-version", "-idirafter", standInDir, "-std=" + c.Std,
	}
	for _, macro := range c.Defines {
		command = append(command, "-D"+macro)
	}
	for _, dir := range c.Includes {
		command = append(command, "-I"+dir)
	}
	for _, dir := range c.SystemIncludes {
		command = append(command, "-isystem", dir)
	}
	flags := slices.Concat(c.Flags, c.HostFlags)
	for i, flag := range flags {
		if match := preprocessorFlag.FindStringSubmatch(flag); match != nil {
			command = append(command, flag)
			if match[1] == "" && i+1 < len(flags) {
				command = append(command, flags[i+1])
			}
		}
	}
	return slices.Concat(command, e.NVIDIA.HostFlags, []string{"-c", c.Source, "-o", output})
}
