// Package suite runs a project's test programs and reports how they did.
package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

const (
	formatVersion = 1
	// skipStatus is how a test says that it cannot run here, as under Automake and Meson.
	skipStatus = 77
	maxOutput  = 1 << 20
)

// Test is a command that exits 0 if it passes.
type Test struct {
	Name    string
	Command []string
	Dir     string
	// SkipTexts are what a command prints that exits 0 for a test which it has skipped, as ctest does.
	SkipTexts []string
}

// Status says how a test ended.
type Status string

// The statuses appear in JSON output, so their text is fixed.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Result is one test's outcome.
type Result struct {
	Name     string  `json:"name"`
	Status   Status  `json:"status"`
	Reason   string  `json:"reason,omitempty"` // why it failed
	ExitCode int     `json:"exit_code"`
	Seconds  float64 `json:"seconds"`
	Output   string  `json:"output"` // both streams; the end of it, if it is long
}

// Report is the outcome of all tests.
type Report struct {
	Version int      `json:"version"`
	OK      bool     `json:"ok"`
	Error   string   `json:"error,omitempty"` // what kept the tests from running
	Project string   `json:"project,omitempty"`
	Passed  int      `json:"passed"`
	Failed  int      `json:"failed"`
	Skipped int      `json:"skipped"`
	Tests   []Result `json:"tests"`
}

// NewReport starts a report. err, if any, is what keeps the tests from running.
func NewReport(project string, err error) *Report {
	report := &Report{Version: formatVersion, OK: err == nil, Project: project, Tests: []Result{}}
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

// Add counts a result in.
func (r *Report) Add(result Result) {
	r.Tests = append(r.Tests, result)
	switch result.Status {
	case Passed:
		r.Passed++
	case Skipped:
		r.Skipped++
	case Failed:
		r.Failed++
		r.OK = false
	}
}

// Run runs one test. A timeout of zero means none. The error is only ever that ctx has ended.
func Run(ctx context.Context, test Test, timeout time.Duration) (Result, error) {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	output := &ending{}
	start := time.Now()
	outcome, err := process.Run(limited, process.Command{Args: test.Command, Dir: test.Dir, Env: os.Environ(), Stdout: output, Stderr: output})
	result := Result{Name: test.Name, Status: Failed, ExitCode: outcome.ExitCode, Seconds: time.Since(start).Seconds(), Output: output.String()}
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case err != nil && errors.Is(limited.Err(), context.DeadlineExceeded):
		result.ExitCode, result.Reason = -1, "timed out after "+timeout.String()
	case err != nil:
		result.ExitCode, result.Reason = -1, err.Error()
	case outcome.ExitCode == 0 && slices.ContainsFunc(test.SkipTexts, func(text string) bool { return strings.Contains(result.Output, text) }):
		result.Status = Skipped
	case outcome.ExitCode == 0:
		result.Status = Passed
	case outcome.ExitCode == skipStatus:
		result.Status = Skipped
	default:
		result.Reason = fmt.Sprintf("exit status %d", outcome.ExitCode)
	}
	return result, nil
}

// ending keeps the last maxOutput bytes written to it.
type ending struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (e *ending) Write(data []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.data = append(e.data, data...); len(e.data) > maxOutput {
		e.data, e.cut = e.data[len(e.data)-maxOutput:], true
	}
	return len(data), nil
}

func (e *ending) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cut {
		return "[earlier output left out]\n" + string(e.data)
	}
	return string(e.data)
}
