package testenv

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Exit           int // -1 after a signal
}

// Output is all that the command printed.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// Exec runs cmd, and fails the test only if it cannot start.
func Exec(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err, "%s", cmd)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// MustExec runs cmd, which must succeed.
func MustExec(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	result := Exec(t, cmd)
	require.Zero(t, result.Exit, "%s\n%s", cmd, result.Output())
	return result
}

// Report is what `build --json` prints. It is declared anew, so that a change of that format fails tests.
type Report struct {
	Result   `json:"-"`
	OK       bool
	UpToDate bool `json:"up_to_date"`
	Profile  string
	Archs    map[string][]string
	Counts   struct {
		Ran, Cached, Failed int
		WholeDriver         int `json:"whole_driver"`
		WholePasses         int `json:"whole_passes"`
	}
	Error   string
	Actions []Action
	Outputs []struct{ Target, Kind, Vendor, Path string }
}

// Action is one step of a build.
type Action struct {
	Kind, Vendor, Target, Subject, Arch, Step, Status, Node string
	Reasons                                                 []string
	Snapshot                                                bool
	Seconds                                                 float64
}

// Ran returns the actions that ran and were not taken from the cache: of the given kinds, or all.
func (r Report) Ran(kinds ...string) []Action {
	return slices.DeleteFunc(slices.Clone(r.Actions), func(a Action) bool {
		return a.Status != "ran" || len(kinds) > 0 && !slices.Contains(kinds, a.Kind)
	})
}

// Build runs `build --json`, which must succeed.
func (p *Project) Build(args ...string) Report {
	p.t.Helper()
	report := p.TryBuild(args...)
	require.Zero(p.t, report.Exit, "build %q\n%s\n%s", args, report.Stderr, report.Error)
	return report
}

// TryBuild runs `build --json`, which may fail.
func (p *Project) TryBuild(args ...string) Report {
	p.t.Helper()
	report := Report{Result: p.Run(append([]string{"build", "--json"}, args...)...)}
	if report.Stdout != "" || report.Exit == 0 {
		require.NoError(p.t, json.Unmarshal([]byte(report.Stdout), &report), report.Output())
	}
	return report
}

// Run runs hipbuild in the project, whatever its exit status.
func (p *Project) Run(args ...string) Result {
	p.t.Helper()
	return Exec(p.t, p.Command(Binary(p.t), args...))
}

// MustRun runs hipbuild in the project, which must succeed.
func (p *Project) MustRun(args ...string) Result {
	p.t.Helper()
	return MustExec(p.t, p.Command(Binary(p.t), args...))
}

// Exec runs another program in the project, whatever its exit status.
func (p *Project) Exec(program string, args ...string) Result {
	p.t.Helper()
	return Exec(p.t, p.Command(program, args...))
}

// MustExec runs another program in the project, which must succeed.
func (p *Project) MustExec(program string, args ...string) Result {
	p.t.Helper()
	return MustExec(p.t, p.Command(program, args...))
}
