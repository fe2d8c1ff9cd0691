package nvcc

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// compileSanitized is the host compile under a sanitizer, which writes the paths of the
// generated files into the object and heeds no -ffile-prefix-map. So they are preprocessed
// first, and the private folder is taken out of the line markers, where it then finds them.
func (s *Splitter) compileSanitized(ctx context.Context, p *pipeline, st *step, args []string, inputs []runner.Input) (*runner.Action, error) {
	const name = "host.ii"
	label, line := p.labelOf(st), cmdline.GCC.Parse(args[1:])
	first := slices.Concat(args[:1], line.Without(cmdline.CompileOnly|cmdline.Output|cmdline.NamesOutput).Words(), []string{"-E", "-o", runner.Work + "/" + name})
	a, err := s.host.Compile(ctx, label.With(runner.Preprocess, "", label.Step), first)
	if err != nil {
		return nil, err
	}
	a.Inputs, a.Outputs, a.Reproduce, a.Salt = inputs, []string{name}, p.reproduce, append(a.Salt, "without the private folder")
	a.Func = func(_ context.Context, work string) error {
		text, err := os.ReadFile(filepath.Join(work, name))
		if mapped := mapLineMarkers(text, [][2]string{{work + "/", ""}}); mapped != nil {
			err = os.WriteFile(filepath.Join(work, name), mapped, 0o666)
		}
		return err
	}
	text, err := s.r.Run(ctx, a)
	if err != nil {
		return nil, err
	}
	flags := line.Without(cmdline.Input | cmdline.Language | cmdline.FrontEnd).Words()
	if compiler, err := s.host.Describe(ctx, args); err == nil && compiler.IsClang {
		flags = append(flags, "-Qunused-arguments")
	}
	if a, err = s.host.Compile(ctx, label, slices.Concat(args[:1], flags, []string{runner.Work + "/" + name})); err != nil {
		return nil, err
	}
	a.Inputs = []runner.Input{{Name: name, File: text.Files[name]}}
	a.Before = hostcc.ExpectNoDepfile
	return a, nil
}
