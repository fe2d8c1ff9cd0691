// Package clang builds HIP for AMD GPUs. It asks clang's driver for its job
// list (-###) and runs the jobs as separate actions:
//
//	source ─► front end ─► back end ─┐ per arch
//	source ─► host pass ─────────────┴► object ─► device link per arch ─► link
//
// The host pass does not wait for device code: it embeds a placeholder, which
// is swapped for the real thing afterwards. What is not understood runs whole.
package clang

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Driver serves one build. It is safe for concurrent use.
type Driver struct {
	r         *runner.Runner
	tc        *toolchain.AMD
	stock     bool
	host      *hostcc.Host
	headers   *includes.Tracker
	preambles *preamble.Finder

	plans    sync.Map // digest of a command to its func() (*compilePlan, error)
	commands sync.Map // *planner.Settings to their flags
}

var _ driver.Driver = (*Driver)(nil)

// New returns a driver. With stock, every command runs through clang unsplit and uncached.
func New(r *runner.Runner, tc *toolchain.AMD, stock bool) *Driver {
	headers := includes.NewTracker(r)
	return &Driver{
		r: r, tc: tc, stock: stock, host: hostcc.New(r), headers: headers,
		preambles: preamble.NewFinder(r.Files(), r.Abs),
	}
}

func unknownJobs(format string, args ...any) error {
	return cmdline.CannotSplit(cmdline.UnknownJobs, fmt.Sprintf(format, args...))
}

// output runs an action for one of its files.
func (d *Driver) output(ctx context.Context, a *runner.Action, name string) (runner.Artifact, error) {
	result, err := d.r.Run(ctx, a)
	return result.Files[name], err
}

func (d *Driver) tool(name string) string { return filepath.Join(d.tc.BinDir, name) }

func inWork(name string) string { return runner.Work + "/" + name }

func digestOf(fields ...string) string { return cache.Sum(files.EncodeFields(fields)).String() }

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func anyHasPrefix(args []string, prefixes ...string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return hasPrefix(arg, prefixes...) })
}

// withoutPrefixed returns a copy of args less those that start with a prefix.
func withoutPrefixed(args []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return hasPrefix(arg, prefixes...) })
}

// valueOf returns the argument after the last flag of that name.
func valueOf(args []string, flag string) string {
	for i := len(args) - 2; i >= 0; i-- {
		if args[i] == flag {
			return args[i+1]
		}
	}
	return ""
}

// joinedValue returns the rest of the last argument that starts with prefix.
func joinedValue(args []string, prefix string) string {
	for _, arg := range slices.Backward(args) {
		if value, ok := strings.CutPrefix(arg, prefix); ok {
			return value
		}
	}
	return ""
}

// longCommand is where arguments move to a file, far below the kernel's limit.
const longCommand = 500

// withResponseFile moves the arguments of an action's first command to a file, if they are many.
func (d *Driver) withResponseFile(a *runner.Action) *runner.Action {
	program, args := a.Commands[0][:1], a.Commands[0][1:]
	if len(args) < longCommand {
		return a
	}
	if args[0] == "-flavor" { // lld reads it before any file
		program, args = a.Commands[0][:3], args[2:]
	}
	const name = "arguments.rsp"
	a.Commands[0] = append(slices.Clone(program), "@"+inWork(name))
	a.Salt = slices.Concat(a.Salt, []string{digestOf(args...)}, d.r.SpelledFolders(args))
	before := a.Before
	a.Before = func(work string) error {
		quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
		var text strings.Builder
		for _, arg := range d.r.Expand(args) {
			text.WriteString(`"` + quote.Replace(strings.ReplaceAll(arg, runner.Work, work)) + "\"\n")
		}
		if err := os.WriteFile(filepath.Join(work, name), []byte(text.String()), 0o666); err != nil || before == nil {
			return err
		}
		return before(work)
	}
	return a
}
