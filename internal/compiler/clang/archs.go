package clang

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// namedArchs are the archs that a command line asks for, in their canonical spelling.
// Which of them are built is for the driver to say.
func namedArchs(line cmdline.Line) (archs []string) {
	for _, arg := range line {
		for name := range strings.SplitSeq(arg.Value, ",") {
			target, err := gpu.ParseTarget(name)
			switch {
			case arg.Is(cmdline.Arch) && err == nil:
				archs = append(archs, target.String())
			case arg.Name == "--no-offload-arch=":
				archs = slices.DeleteFunc(archs, func(arch string) bool { return name == "all" || err == nil && arch == target.String() })
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(archs)))
}

func (d *Driver) warnOfDroppedArchs(args []string, plan *compilePlan) {
	built := plan.archs()
	dropped := slices.DeleteFunc(namedArchs(cmdline.GCC.Parse(args[1:])), func(arch string) bool { return slices.Contains(built, arch) })
	if len(built) > 0 && len(dropped) > 0 {
		d.r.Warn(filepath.Base(args[0]) + " compiles no code for " + strings.Join(dropped, ", ") + ", only for " + strings.Join(built, ", ") +
			": give each arch an --offload-arch of its own")
	}
}

// Archs returns the archs that the driver makes of a command's flags, or none if they name none.
func (d *Driver) Archs(ctx context.Context, label runner.Label, args []string) ([]string, error) {
	line := cmdline.GCC.Parse(args[1:])
	if _, named := line.Find(cmdline.Arch); !named {
		return nil, nil
	}
	line = slices.DeleteFunc(line, func(arg cmdline.Arg) bool {
		return !arg.Is(cmdline.Arch) && !hasPrefix(arg.Text[0], "--no-offload-", "--no-cuda-gpu-arch", newDriverFlag, "--offload-targets=",
			"-fgpu-rdc", "-fno-gpu-rdc", "-mcode-object-version=", "-use-spirv-backend")
	})
	const source = sourceStandIn + ".hip"
	command := slices.Concat(args[:1], line.Words(), []string{"-nogpuinc", "-nogpulib", "-c", inWork(source), "-o", inWork(objectName)})
	answer, err := d.query(ctx, label, command, []string{source})
	var archs []string
	for _, j := range answer.jobs {
		if j.isCC1() && slices.Contains(j, "-fcuda-is-device") {
			archs = append(archs, j.targetID(answer.jobs))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(archs))), err
}

// typedArchs are the archs of a typed link. One that names none gets those of its inputs.
func (l *linking) typedArchs(ctx context.Context) ([]string, error) {
	archs, err := l.Archs(ctx, l.label, slices.Concat(l.flags, rdcFlags(l.form == bundled)))
	if err != nil {
		return nil, err
	}
	if len(archs) == 0 {
		first := slices.IndexFunc(l.device, func(in deviceInput) bool { return !in.archive })
		archs = slices.Sorted(maps.Keys(l.device[max(first, 0)].members[0]))
	}
	if l.form == bundled {
		return archs, nil
	}
	// The linker wrapper links whatever archs the objects have, named or not.
	for _, object := range l.device {
		for _, held := range slices.Sorted(maps.Keys(object.members[0])) {
			processor, _, _ := strings.Cut(held, ":")
			if object.archive || slices.Contains(archs, processor) || anyHasPrefix(archs, processor+":") {
				continue
			}
			if l.checkCodeFor(held) != nil {
				return nil, cmdline.CannotSplit(cmdline.UnknownFormat, "only some inputs of a link have code for "+held)
			}
			archs = append(archs, held)
		}
	}
	return archs, nil
}

func (l *linking) checkCodeFor(arch string) error {
	for _, in := range l.device {
		if _, err := in.codeFor(arch, l.typedFor); err != nil {
			return err
		}
	}
	return nil
}
