package nvcc

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// invocation is an nvcc command line, with what differs from source to source taken out.
type invocation struct {
	program      string
	flags        cmdline.Line // of a link, its inputs too
	source       string       // empty for a link
	output       string
	seed         string
	ccbin        string
	listsHeaders bool
}

// sourcePathFlag is what a stock command gives cudafe++ to the effect that newStep has on every job list.
const sourcePathFlag = "--orig_src_path_name="

// expand reads a command of the upper layer.
func (s *Splitter) expand(command []string) (cmdline.Line, error) {
	return cmdline.NVCC.Expand(command[1:], s.r.Files().Getenv, func(path string) ([]byte, error) {
		return s.r.Files().ReadFile(s.r.Abs(path))
	})
}

func (s *Splitter) newInvocation(program string, line cmdline.Line) (*invocation, error) {
	if err := line.Without(cmdline.NamesOutput).Refuse(cmdline.Uncacheable | cmdline.NoObject | cmdline.Question); err != nil {
		return nil, err
	}
	inv := &invocation{
		program: program, output: line.Last("-o").Value, seed: line.Last("-frandom-seed").Value,
		ccbin: cmp.Or(line.Last("-ccbin").Value, s.r.Files().Getenv("NVCC_CCBIN")), listsHeaders: line.Has("-MD", "-MMD"),
	}
	var sources []string
	for _, arg := range line.Without(cmdline.Output | cmdline.Depfile | cmdline.Scheduling) {
		switch {
		case arg.Name == "-frandom-seed", arg.Name == "-Xcudafe" && strings.HasPrefix(strings.TrimPrefix(arg.Value, "'"), sourcePathFlag):
		case arg.Is(cmdline.Input) && (line.Has("-x") || cmdline.IsSource(arg.Value)):
			sources = append(sources, arg.Value)
		default:
			inv.flags = append(inv.flags, arg)
		}
	}
	switch compiles := line.CompilesOnly(); {
	case compiles && len(sources) == 1:
		inv.source = sources[0]
	case compiles || len(sources) > 0:
		return nil, cmdline.CannotSplit(cmdline.NotOneSource, fmt.Sprint(sources))
	}
	return inv, nil
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// hostCompiler finds the program that nvcc will run for host code.
func (s *Splitter) hostCompiler(inv *invocation) (string, error) {
	name := cmp.Or(inv.ccbin, "gcc")
	if inv.ccbin != "" && s.r.Files().IsDir(s.r.Abs(name)) {
		name += "/gcc"
	}
	return s.locate(name)
}

// locate looks for a program as nvcc does: beside itself first.
func (s *Splitter) locate(name string) (string, error) {
	view := s.r.Files()
	if strings.Contains(name, "/") {
		if view.Exists(s.r.Abs(name)) {
			return name, nil
		}
	} else if beside := filepath.Join(s.tc.BinDir, name); view.IsExecutable(beside) {
		return beside, nil
	} else if path, ok := view.LookPath(name); ok {
		return path, nil
	}
	return "", cmdline.CannotSplit(cmdline.Rejected, "cannot find "+strings.TrimPrefix(name, runner.Root+"/"))
}
