package nvcc

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// anyInput stands for pipeline.code on the command line of a device link.
const anyInput = "hipbuild_inputs.o"

// linkDevice returns the action of one arch's nvlink, with views in place of its inputs.
func (s *Splitter) linkDevice(ctx context.Context, p *pipeline, st *step, args []string) (*runner.Action, error) {
	a := &runner.Action{Label: p.labelOf(st), Observe: process.Fully}
	if dir := valueOf(args, "-nvvmpath"); dir != "" {
		a.Reads = s.libnvvm(dir)
	}
	dirs, _ := linkinputs.Searches(args)
	// nvcc asks for the arch in messages only when there are several, which must not change the key.
	const reportArch = "-report-arch"
	command := []string{args[0], reportArch}
	for i, arg := range args[1:] {
		var inputs []*deviceInput
		var err error
		switch {
		case arg == reportArch:
		case arg == anyInput:
			inputs = p.code
		case strings.HasPrefix(arg, "-L"):
			if s.isToolkits(arg[2:]) {
				command = append(command, arg)
			}
		case strings.HasPrefix(arg, "-l") && arg != "-lto" && !strings.HasPrefix(arg, "-lineinfo"):
			// nvlink knows the toolkit's own libraries by name, and leaves out those that are not used.
			if path := s.findLibrary(ctx, dirs, "lib"+arg[2:]+".a"); s.isToolkits(filepath.Dir(path)) {
				command, a.Reads = append(command, arg), append(a.Reads, path)
			} else if path != "" {
				inputs, err = s.importDeviceInputs(ctx, path)
			}
		case !strings.HasPrefix(arg, "-") && linkinputs.IsShared(arg): // nvlink only opens it, and not from the private folder
		case isLinkInput(arg) && args[i] != "-o":
			inputs, err = s.importDeviceInputs(ctx, arg)
		default:
			command = append(command, arg)
		}
		if err == nil && arg != anyInput {
			err = p.checkInputs(inputs, st.arch)
		}
		if err != nil {
			return nil, err
		}
		for _, in := range inputs {
			if in.unread != nil {
				return nil, in.unread
			}
			input := runner.Input{Name: placeOf(len(a.Inputs), in.name), File: in.file}
			if in.modules != nil {
				input.File = s.r.Bytes(in.view(st.arch, slices.Contains(args, "-dlto"))).After(in.file)
			}
			command, a.Inputs = append(command, input.Name), append(a.Inputs, input)
		}
	}
	if a.Inputs == nil { // nvlink wants a file, and nvcc links device code even where there is none
		a.Inputs = []runner.Input{{Name: "none.a", File: s.r.Bytes([]byte("!<arch>\n"))}}
		command = append(command, "none.a")
	}
	a.Commands = [][]string{inPrivateFolder(command)}
	return a, nil
}

// checkInputs lets a typed link take, as nvcc does, code that was built for only some of its archs. nvlink warns of it.
func (p *pipeline) checkInputs(inputs []*deviceInput, arch string) error {
	for _, in := range inputs {
		for _, m := range in.modules {
			alone := []*deviceInput{{name: in.name, archive: in.archive, modules: []module{m}}}
			serves := func(st *step) bool {
				_, _, err := checkArchs(alone, []string{st.arch})
				return err == nil
			}
			if _, _, err := checkArchs(alone, []string{arch}); err != nil && (!p.typed || !slices.ContainsFunc(p.jobs.stepsOf(nvlink), serves)) {
				return err
			}
		}
	}
	return nil
}

// placeOf keeps inputs of one name apart.
func placeOf(position int, name string) string {
	return fmt.Sprintf("%d/%s", position, filepath.Base(name))
}

func isLinkInput(arg string) bool {
	return !strings.HasPrefix(arg, "-") && slices.Contains([]string{".o", ".a", ".obj", ".lib"}, filepath.Ext(arg))
}

func (s *Splitter) isToolkits(dir string) bool {
	return s.tc.LibDir != "" && filepath.IsAbs(dir) && filepath.Clean(dir) == s.tc.LibDir
}

// libnvvm is the optimiser that nvlink loads for link-time IR.
func (s *Splitter) libnvvm(dir string) (paths []string) {
	for _, name := range s.r.Files().List(dir + "/lib64") {
		if name == "libnvvm.so" || strings.HasPrefix(name, "libnvvm.so.") && strings.Count(name, ".") == 2 {
			paths = append(paths, dir+"/lib64/"+name)
		}
	}
	return paths
}

// findLibrary returns the first of names in the first folder that has one, or "".
func (s *Splitter) findLibrary(ctx context.Context, dirs []string, names ...string) string {
	var searched runner.Set
	defer func() { runner.Depend(ctx, searched) }()
	for _, dir := range dirs {
		for _, name := range names {
			path := dir + "/" + name
			if searched.Searched = append(searched.Searched, path); s.r.Files().Exists(s.r.Abs(path)) {
				return path
			}
		}
	}
	return ""
}

// importDeviceInputs returns the file at path, if a device link has a use for it.
func (s *Splitter) importDeviceInputs(ctx context.Context, path string) ([]*deviceInput, error) {
	file, err := s.r.Import(ctx, path)
	if err != nil {
		return nil, cmdline.CannotSplit(cmdline.Rejected, err.Error())
	}
	// Prebuilt libraries can be huge, and mostly hold nothing for a device link.
	var in *deviceInput
	err = fatbin.WithMapped(s.r.Abs(path), func(data []byte) error {
		in = s.parseDeviceInput(ctx, path, file, data)
		return nil
	})
	if in == nil {
		return nil, err
	}
	return []*deviceInput{in}, nil
}
