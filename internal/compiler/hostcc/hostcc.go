// Package hostcc makes sound actions of the commands of a GCC-style host
// compiler, which may stand behind a wrapper such as mpicxx.
//
// Such a compiler is several programs, and a wrapper adds flags of its own. Both
// are learned by asking it, and go into the key of every action.
package hostcc

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/shlex"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Compiler is what a compiler says of itself under one set of flags.
type Compiler struct {
	// Identity hashes its expanded jobs, which show a wrapper's flags and what "native" means.
	Identity                string
	CompileTools, LinkTools []string
	SearchDirs              []string // for headers, built in or added by a wrapper
	LinkerArgs              []string // likewise the -L and -l of a link
	IsClang                 bool
	LTOPlugin               string // for ar; empty for clang
	LinkerDepfile           bool   // whether the linker knows --dependency-file
	IsWrapper               bool
	IsPlainGCC              bool   // no wrapper or script has a part in a compile
	DebugInfo               bool   // whether a wrapper asks for it
	Unobservable            string // why its results cannot be stored, if so
}

// Host serves one build. It is safe for concurrent use.
type Host struct {
	r         *runner.Runner
	headers   *includes.Tracker
	described sync.Map // of func() (*Compiler, error)
}

// New returns a Host that runs its actions in r.
func New(r *runner.Runner) *Host { return &Host{r: r, headers: includes.NewTracker(r)} }

// Headers is what tracks the includes of its compiles.
func (h *Host) Headers() *includes.Tracker { return h.headers }

// Describe asks the program of a command about itself. The answer is remembered between builds.
func (h *Host) Describe(ctx context.Context, command []string) (*Compiler, error) {
	probe := h.r.Expand(append([]string{command[0]}, steeringFlags(cmdline.GCC.Parse(command[1:]))...))
	describe, _ := h.described.LoadOrStore(strings.Join(probe, "\x00"), sync.OnceValues(func() (*Compiler, error) {
		key := append([]string{"host compiler"}, probe...)
		if len(probe) > 1 || !filepath.IsAbs(probe[0]) {
			key = append(key, h.r.Root()) // a path may be relative
		}
		return files.Remember(h.r.Files(), key, func(v *files.View) (*Compiler, error) {
			return (&prober{ctx: ctx, view: v, command: probe, dir: h.r.Root()}).describe()
		})
	}))
	return describe.(func() (*Compiler, error))()
}

type prober struct {
	ctx     context.Context //nolint:containedctx // lives for one call
	view    *files.View
	command []string
	dir     string
	seen    observe.Report
}

func (p *prober) ask(args ...string) (string, error) {
	var output bytes.Buffer
	command := slices.Concat(p.command, args)
	run := p.view.Run
	if p.seen.Incomplete != "" {
		run = process.Run
	}
	outcome, err := run(p.ctx, process.Command{
		Args: command, Dir: p.dir, Env: append(os.Environ(), "LC_ALL=C", "PWD="+p.dir), Stdout: &output, Stderr: &output,
	})
	if p.seen.Add(outcome.Seen); err == nil && outcome.ExitCode != 0 {
		err = fmt.Errorf("%s failed:\n%s", strings.Join(command, " "), bytes.TrimSpace(output.Bytes()))
	}
	return output.String(), err
}

func (p *prober) describe() (*Compiler, error) {
	p.view.EnvironmentDigest() // a wrapper may read any variable
	line := cmdline.GCC.Parse(p.command[1:])
	if slices.ContainsFunc(line, cmdline.Arg.IsNative) {
		p.view.Hostname() // the answer holds for this machine alone
	}
	compile, err := p.ask("-v", "-E", "-P", "-x", "c++", os.DevNull)
	if err != nil {
		return nil, err
	}
	// With the plugin, the job would name a temporary file.
	link, err := p.ask("-###", "-fno-use-linker-plugin", os.DevNull)
	if err != nil {
		return nil, err
	}
	c := &Compiler{SearchDirs: searchDirs(compile), LinkerArgs: linkerArgs(link), IsClang: strings.Contains(compile, "clang version")}
	identity := compile + link
	behind, called := p.existing(programsBehind(compile)...), p.existing(p.command[0])
	c.IsWrapper = len(called) == 1 && !slices.ContainsFunc(behind, func(path string) bool { return p.view.Inode(path) == p.view.Inode(called[0]) })
	if c.IsWrapper {
		identity += p.describeWrapper(c, called[0])
	}
	if p.seen.Incomplete != observe.Forbidden { // each action finds that out for itself
		c.Unobservable = p.seen.Incomplete
	}
	// clang names the current folder in its jobs.
	c.Identity = cache.Sum([]byte(strings.ReplaceAll(identity, "-dir="+p.dir, "") + c.Unobservable)).String()

	drivers := p.existing(append(behind, called...)...)
	linker := "ld"
	if name := line.Last("-fuse-ld=").Value; name != "" {
		linker += "." + name
	}
	assembler := p.programs("as")
	c.CompileTools = slices.Concat(drivers, assembler, p.programs("cc1"))
	c.IsPlainGCC = !c.IsClang && !c.IsWrapper && !slices.ContainsFunc(c.CompileTools, func(tool string) bool { return p.view.Text(tool) != nil })
	c.LinkTools = slices.Concat(drivers, assembler, p.programs(linker, "collect2", "lto1", "lto-wrapper"))
	if plugin, err := p.ask("-print-file-name=liblto_plugin.so"); err == nil && !c.IsClang {
		c.LTOPlugin = strings.Join(p.existing(strings.TrimSpace(plugin)), "")
	}
	help, _ := p.ask("-Wl,--help")
	c.LinkerDepfile = strings.Contains(help, "--dependency-file")
	return c, p.ctx.Err()
}

func (p *prober) programs(names ...string) (paths []string) {
	for _, name := range names {
		if answer, err := p.ask("-print-prog-name=" + name); err == nil {
			paths = append(paths, p.existing(strings.TrimSpace(answer))...)
		}
	}
	return paths
}

func (p *prober) existing(names ...string) (paths []string) {
	for _, path := range names {
		if !strings.Contains(path, "/") {
			path, _ = p.view.LookPath(path)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(p.dir, path)
		}
		if path != "" && p.view.Exists(path) && !slices.Contains(paths, path) {
			p.view.Touch(path)
			paths = append(paths, path)
		}
	}
	return paths
}

// programsBehind finds, in the output of -v, the driver that a wrapper ran and its cc1plus.
func programsBehind(verbose string) (programs []string) {
	for line := range strings.Lines(verbose) {
		if driver, ok := strings.CutPrefix(line, "COLLECT_GCC="); ok {
			programs = append(programs, strings.TrimSpace(driver))
		} else if words, _ := shlex.Split(line); strings.HasPrefix(line, " ") && slices.Contains(words, "-E") {
			programs = append(programs, words[0])
		}
	}
	return programs
}

// searchDirs includes folders that do not exist yet, since a header may appear there.
func searchDirs(verbose string) (dirs []string) {
	listing := false
	for line := range strings.Lines(verbose) {
		line = strings.TrimSpace(line)
		missing, isMissing := strings.CutPrefix(line, "ignoring nonexistent directory ")
		switch {
		case isMissing:
			dirs = append(dirs, strings.Trim(missing, `"`))
		case strings.HasSuffix(line, "search starts here:"):
			listing = true
		case line == "End of search list.":
			listing = false
		case listing:
			dirs = append(dirs, line)
		}
	}
	return dirs
}

func linkerArgs(jobs string) (args []string) {
	for line := range strings.Lines(jobs) {
		if !strings.HasPrefix(line, " ") {
			continue
		}
		words, _ := shlex.Split(line)
		args = append(args, cmdline.Linker.Parse(words).With(cmdline.LibraryDir|cmdline.Library).Words()...)
	}
	return args
}
