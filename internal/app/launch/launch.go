// Package launch runs one compiler command, as a build tool typed it, through
// the same actions and cache as a manifest's build. What it does not fully
// understand it leaves to the compiler.
package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Variable set to "off" makes every launcher step aside. Launchers set it for
// their children: one inside another would wait for the slot that it runs in.
const Variable = "HIPBUILD_LAUNCH"

// These give Options their defaults.
const (
	BaseDirVariable = "HIPBUILD_BASE_DIR"
	ExplainVariable = "HIPBUILD_EXPLAIN"
)

// A command is run with its response files spelled out, and the kernel takes
// 2 MiB of arguments and variables, each with its end mark and pointer.
const (
	maxCommand       = 1 << 20
	argumentOverhead = 9
)

// Options configures Run.
type Options struct {
	Cache cache.Options
	// BaseDir makes paths below it relative, so that checkouts share results.
	BaseDir string
	Explain bool
	Audit   bool
	Stderr  io.Writer
	Log     hclog.Logger
}

// Run makes the outputs of args, a compiler and its arguments. If it returns a
// command, it has made nothing, and the caller must run that one instead.
func Run(ctx context.Context, args []string, o Options) (instead []string, err error) {
	args = withoutLink(args)
	if os.Getenv(Variable) == "off" || rewritesForNVCC(args[0]) && standInForNVCC(o) == nil {
		return args, nil
	}
	if err := os.Setenv(Variable, "off"); err != nil {
		return nil, err
	}
	l := &launcher{options: o, typed: args}
	if l.dir, err = os.Getwd(); err != nil {
		return args, nil //nolint:nilerr // the compiler can say so, if it minds
	}
	err = l.read()
	l.progress = ui.New(o.Stderr, ui.Options{Launcher: true, Explain: o.Explain, Colour: l.command != nil && l.command.colour, Root: l.dir})
	o.Cache.Warn = l.progress.Warn
	store, openErr := cache.Open(o.Cache)
	if openErr != nil {
		return nil, openErr
	}
	defer context.AfterFunc(ctx, store.StopTransfers)()
	defer store.Close()
	l.cache, l.view = store, files.Open(memoDir(store))
	defer l.view.Close()

	var summary runner.Summary
	if err == nil {
		summary, err = l.build(ctx)
	}
	if refused := cmdline.AsCannotSplit(err); refused != nil && ctx.Err() == nil {
		return l.leaveToCompiler(ctx, refused)
	}
	l.account(summary, err)
	return nil, l.finish(summary, err)
}

// launcher holds what is known of one command.
type launcher struct {
	options  Options
	dir      string
	checkout runner.Checkout
	typed    []string
	table    *cmdline.Table
	line     cmdline.Line // with response files read and paths rebased
	command  *command     // nil if it was refused
	progress *ui.Progress
	cache    *cache.Cache
	view     *files.View
}

func memoDir(store *cache.Cache) string { return filepath.Join(store.Dir(), "memo") }

// read takes the command apart, and starts no process.
func (l *launcher) read() (err error) {
	name := filepath.Base(l.typed[0])
	switch {
	case isOtherTool(name), rewritesForNVCC(name):
		return cmdline.CannotSplit(cmdline.NotCompiler, name)
	case isConfigureCheck(l.dir, l.typed):
		return cmdline.CannotSplit(cmdline.ConfigureCheck, "")
	}
	// Only the compiler can say what it is, so this is a guess that identify checks.
	if strings.Contains(name, "nvcc") {
		return l.readAs(cmdline.NVCC, os.Getenv)
	}
	err = l.readAs(cmdline.GCC, os.Getenv)
	if err != nil && slices.ContainsFunc(cmdline.NVCC.Parse(l.typed[1:]), func(arg cmdline.Arg) bool { return arg.Is(cmdline.Arch) }) {
		return l.readAs(cmdline.NVCC, os.Getenv)
	}
	return err
}

func (l *launcher) readAs(table *cmdline.Table, getenv func(string) string) (err error) {
	l.table = table
	l.line, l.command, err = l.parse(l.typed, getenv)
	return err
}

// parse also returns the line of a command that it refuses, if it could be read.
func (l *launcher) parse(args []string, getenv func(string) string) (cmdline.Line, *command, error) {
	line, err := l.table.Expand(args[1:], getenv, readResponseFile)
	if err != nil {
		return nil, nil, err
	}
	length := 0
	for _, word := range line.Words() {
		if length += len(word) + argumentOverhead; length > maxCommand {
			return line, nil, cmdline.CannotSplit(cmdline.TooLong, "")
		}
		if slices.ContainsFunc([]string{runner.Work, runner.Root, runner.Build}, func(mark string) bool { return strings.Contains(word, mark) }) {
			return line, nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, word)
		}
	}
	line = rebase(line, l.options.BaseDir, l.dir)
	c, err := newCommand(l.table, args[0], line)
	return line, c, err
}

// readResponseFile refuses a pipe, as in @/dev/fd/63: reading it would leave nothing for the compiler.
func readResponseFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, os.ErrInvalid
	}
	return os.ReadFile(path)
}

// isOtherTool knows what else CMake's RULE_LAUNCH_LINK puts a launcher in front of.
func isOtherTool(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "-"), func(part string) bool {
		return slices.Contains([]string{"ar", "ranlib", "strip", "objcopy", "cmake", "rm", "ln", "cp", "mv", "touch", "ld", "ld.lld"}, part)
	})
}

// isConfigureCheck knows the trial compiles of CMake, Meson and Autoconf. They happen
// once, and their output is read by a program.
func isConfigureCheck(dir string, args []string) bool {
	return slices.ContainsFunc(append([]string{dir + "/"}, args[1:]...), func(arg string) bool {
		return strings.HasPrefix(arg, "conftest.") || slices.ContainsFunc(
			[]string{"CMakeFiles/CMakeTmp/", "CMakeFiles/CMakeScratch/", "CMakeFiles/cmTC_", "/CompilerId", "meson-private/"},
			func(part string) bool { return strings.Contains(arg, part) })
	})
}

func (l *launcher) build(ctx context.Context) (runner.Summary, error) {
	if err := l.checkFiles(); err != nil {
		return runner.Summary{}, err
	}
	if _, rebased := relativeBase(l.options.BaseDir, l.dir); !rebased {
		l.checkout = findCheckout(l.dir)
	}
	options := runner.Options{
		Root: l.dir, Checkout: l.checkout, Cache: l.cache, Files: l.view,
		SharedDir: memoDir(l.cache), HistoryFile: l.historyFile(),
		Audit: l.options.Audit, Explain: l.options.Explain, Observer: l.progress, Log: l.options.Log,
		Signature: slices.Concat([]string{"launch", l.options.BaseDir, l.checkout.Name}, l.checkout.Folders, l.typed[:1], l.line.Words()),
	}
	watch(&options)
	useCluster(&options)
	return runner.Do(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		l.view = r.Files() // so that the no-op record hears every question
		compiler, err := l.identify(ctx, r)
		if err != nil {
			return err
		}
		products, err := l.make(ctx, r, compiler)
		if err != nil {
			return err
		}
		l.deliver(r, products)
		return nil
	})
}

// historyFile is where the actions of this output remember their time and memory.
func (l *launcher) historyFile() string {
	name := cache.Sum(files.EncodeFields(append(l.command.outputs(), l.dir))).String()[:32]
	return filepath.Join(memoDir(l.cache), "history-"+name)
}

// finish ends a failed command as a compiler does: with its status, and no old output left.
func (l *launcher) finish(summary runner.Summary, err error) error {
	if err != nil && cmdline.AsCannotSplit(err) == nil && l.command != nil { // a refused output may be a device, or an input
		for _, path := range l.command.outputs() {
			_ = os.Remove(path)
		}
	}
	rest := l.progress.Finish(summary, err)
	if failure := new(runner.Failure); errors.As(rest, new(diag.Exit)) && errors.As(err, &failure) {
		return diag.Exit(failure.ExitCode)
	}
	return rest
}
