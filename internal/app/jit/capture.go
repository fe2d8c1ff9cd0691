package jit

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Target is a code-object target as a build planned it for one vendor.
type Target struct {
	Project   *manifest.Project
	Manifest  *manifest.Target
	Vendor    gpu.Vendor
	Selection gpu.Selection
	Sources   []planner.Compile // without the parameters
	HeaderDir string            // holds <hipbuild/device.h>
	VendorDir string            // holds code/
	AMD       *toolchain.AMD
	NVIDIA    *toolchain.NVIDIA
	Warn      func(string)
}

// Capture makes a target's recipe, and its index without the prebuilt variants.
// The target's generators must have run.
func Capture(r *runner.Runner, t Target) (*Recipe, *Index, error) {
	for _, param := range t.Manifest.Params {
		for _, value := range param.Values {
			if err := tune.CheckValue(param.Name, value); err != nil {
				return nil, nil, t.Manifest.At.Key("params", param.Name).Errorf("let a number or a name choose it in the source", "%v", err)
			}
		}
	}
	named, err := t.Project.Toolchain(string(t.Vendor))
	if err != nil {
		return nil, nil, err
	}
	tools := compiler{t.AMD, t.NVIDIA}.of(t.Vendor)
	recipe := &Recipe{Version: recipeVersion, Params: t.Manifest.Params, Named: toolchain.Overrides(named), Used: tools.path()}
	recipe.Inputs = Inputs{
		Name: t.Manifest.Name, Vendor: t.Vendor, HeaderDir: t.HeaderDir, Kernels: t.Manifest.Kernels,
		Sources:  edited(t.Sources, func(s *planner.Settings) { s.Archs, s.ArchDefines, s.ArchFlags = nil, nil, nil }),
		Passes:   t.passes(),
		Compiler: tools.id(r.Files()),
	}
	if err := recipe.gatherFiles(r, tools.includeDirs()); err != nil {
		return nil, nil, err
	}
	if recipe.Digest, err = recipe.digest(); err != nil {
		return nil, nil, err
	}
	index, err := t.index(r.Files())
	index.Digest = recipe.Digest
	return recipe, index, err
}

func (t Target) index(view *files.View) (x *Index, err error) {
	x = &Index{Name: t.Manifest.Name, Vendor: t.Vendor, Defaults: tune.Defaults(t.Manifest.Params)}
	x.Tuned, err = t.winners(view, x.Defaults)
	return x, err
}

// winners reads this vendor's lines of the tuning file.
func (t Target) winners(view *files.View, defaults tune.Params) ([]tune.Winner, error) {
	path := tune.FileOf(t.Project, t.Manifest)
	all, err := tune.Load(view, path)
	var winners []tune.Winner
	for _, w := range all {
		if (gpu.Device{Arch: w.Arch}).Target().Vendor != t.Vendor {
			continue
		}
		if err := defaults.Admit(w.Params); err != nil {
			t.Warn(fmt.Sprintf("%s: the entry for %q on %s is ignored: %v", filepath.Base(path), w.Problem, w.Arch, err))
			continue
		}
		w.Params = defaults.With(w.Params)
		winners = append(winners, w)
	}
	// The C code cannot ask for chiplets, and takes the first line that fits otherwise.
	unusual := func(w tune.Winner) bool { return w.Chiplets != gpu.UsualChiplets(w.Arch, w.ComputeUnits) }
	return append(slices.DeleteFunc(slices.Clone(winners), unusual), slices.DeleteFunc(winners, func(w tune.Winner) bool { return !unusual(w) })...), err
}

// passes resolves the `when` tables now, since a node has no manifest. An entry
// that equals the one that a lookup would fall back on is left out, so that the
// digest does not depend on the GPUs that a build names.
func (t Target) passes() map[string]pass {
	resolve := func(arch string) pass {
		only, err := t.Manifest.ForArch(arch)
		if err != nil {
			return pass{Problem: strings.SplitN(err.Error(), "\n", 2)[0]}
		}
		marked := func(words []string) (out []string) {
			for _, word := range words {
				out = append(out, manifest.Fill(word, manifest.BuildDir, runner.Build))
			}
			return out
		}
		return pass{Defines: marked(only.Defines), Flags: marked(only.Flags)}
	}
	unheardOf := map[gpu.Vendor]string{gpu.AMD: "gfx99ff", gpu.NVIDIA: "sm_999"}[t.Vendor]
	passes := map[string]pass{"": resolve(unheardOf)}
	for _, target := range append(t.Manifest.Archs(), t.Selection.Targets...) {
		if target.Vendor != t.Vendor {
			continue
		}
		fallback := passes[""]
		for _, id := range []string{plainTarget(target).String(), target.String()} {
			if own := resolve(id); !reflect.DeepEqual(own, fallback) {
				passes[id], fallback = own, own
			}
		}
	}
	return passes
}

// gatherFiles copies in the project's files that any variant can read.
func (in *Inputs) gatherFiles(r *runner.Runner, toolchainDirs []string) error {
	scanner := includes.Scanner{View: r.Files(), Avoid: r.Abs(runner.Build)}
	scanner.Skip = func(dir includes.Dir, name string) bool {
		in.UsesDevice = in.UsesDevice || name == "hipbuild/device.h"
		// The compiler's ID stands for HIP and the C library; not for rocPRIM and the like.
		return slices.Contains(toolchainDirs, dir.Path) && (!strings.Contains(name, "/") || strings.HasPrefix(name, "hip/"))
	}
	flags, dirs := in.flagsAndDirs()
	for _, variable := range []string{"CPATH", "CPLUS_INCLUDE_PATH"} {
		dirs = append(dirs, filepath.SplitList(r.Files().Getenv(variable))...)
	}
	for _, dir := range slices.Concat(dirs, toolchainDirs) {
		found := includes.Dir{Path: filepath.Clean(r.Abs(dir)), Foreign: filepath.IsAbs(dir)}
		if dir != in.HeaderDir && !slices.Contains(scanner.Dirs, found) {
			scanner.Dirs = append(scanner.Dirs, found)
		}
	}
	for _, name := range append(in.sourcePaths(), fileWords(flags)...) {
		from := includes.Dir{Path: r.Root()}
		if rest, generated := strings.CutPrefix(name, runner.Build+"/"); generated {
			from.Path, name = scanner.Avoid, rest
		}
		if err := scanner.Follow(from, name); err != nil {
			return err
		}
	}

	in.Files = map[string][]byte{}
	var foreign []string
	for _, file := range scanner.Files {
		name := r.Portable(file.Path)
		if file.Foreign {
			foreign = append(foreign, file.Name, cache.Sum(file.Text).String())
			continue
		} else if filepath.IsAbs(name) {
			name, _ = filepath.Rel(r.Root(), name)
		}
		in.Files[name] = file.Text
	}
	in.Foreign = cache.Sum(files.EncodeFields(foreign)).String()
	return nil
}

func (in *Inputs) sourcePaths() []string {
	var paths []string
	for _, c := range in.Sources {
		paths = append(paths, c.Source)
	}
	return paths
}

func (in *Inputs) flagsAndDirs() (flags, dirs []string) {
	for _, c := range in.Sources {
		flags, dirs = slices.Concat(flags, c.Flags), slices.Concat(dirs, c.Includes, c.SystemIncludes)
	}
	var passFlags [][]string
	for _, only := range in.Passes {
		passFlags = append(passFlags, only.Flags)
	}
	slices.SortFunc(passFlags, slices.Compare)
	flags = append(flags, slices.Concat(passFlags...)...)
	return flags, append(dirs, includes.SearchDirs(flags)...)
}

// fileWords lists the parts of flags that may name a file, as in -include a.h or @more.rsp.
func fileWords(flags []string) []string {
	var words []string
	for _, flag := range flags {
		word := strings.TrimPrefix(flag[strings.IndexByte(flag, '=')+1:], "-include")
		if !strings.HasPrefix(word, runner.Build) {
			word = strings.TrimPrefix(word, "@")
		}
		if word != "" && !strings.HasPrefix(word, "-") {
			words = append(words, word)
		}
	}
	return words
}
