package probe

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// GPU is a device that a probe found.
type GPU struct {
	gpu.Device
	UUID string `json:"uuid,omitempty"`
	// On a cluster, one entry stands for all GPUs of a type.
	Count int      `json:"count,omitempty"`
	Nodes []string `json:"nodes,omitempty"`

	ordinal int // on AMD, its index for HIP_VISIBLE_DEVICES
}

// Survey is what a probe found.
type Survey struct {
	// GPUs are those that a program would see, each vendor's in its runtime's order.
	GPUs []GPU `json:"gpus"`
	// Notes say why other GPUs are not listed.
	Notes []string `json:"notes,omitempty"`
	// Warnings are what someone who builds for these GPUs must know.
	Warnings []string `json:"warnings,omitempty"`
}

// Devices lists the GPUs' devices.
func (s Survey) Devices() []gpu.Device {
	devices := make([]gpu.Device, len(s.GPUs))
	for i, found := range s.GPUs {
		devices[i] = found.Device
	}
	return devices
}

func (s *Survey) notef(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *Survey) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// MaskAdvice tells how to hide the AMD GPUs that have no code among targets.
// HIP stops loading at the first such GPU, often an integrated one, which
// breaks the others. It is empty unless some GPUs have code and some have none.
func (s Survey) MaskAdvice(targets []gpu.Target) string {
	var covered, uncovered []string
	for _, found := range s.GPUs {
		if found.Vendor != gpu.AMD {
			continue
		}
		if _, _, ok := gpu.Pick(found.Device, targets); ok {
			covered = append(covered, strconv.Itoa(found.ordinal))
		} else {
			uncovered = append(uncovered, found.String())
		}
	}
	if len(covered) == 0 || len(uncovered) == 0 {
		return ""
	}
	return fmt.Sprintf("there is no code for %s, which can keep HIP from loading any; add it to the GPUs, or set HIP_VISIBLE_DEVICES=%s",
		strings.Join(uncovered, " or "), strings.Join(covered, ","))
}

// Local finds this machine's visible GPUs. It starts no process unless the
// NVIDIA driver or its devices have changed since the last call. With an error,
// the survey still holds the other vendor's GPUs.
func Local(ctx context.Context, view Host) (Survey, error) {
	return thisMachine(view).survey(ctx)
}

// GPUs is Local for those who need only the devices.
func GPUs(ctx context.Context, view Host) ([]gpu.Device, error) {
	s, err := Local(ctx, view)
	return s.Devices(), err
}

// machine is where a probe looks.
type machine struct {
	view    Host
	root    string // holds sys, proc and dev
	timeout time.Duration
}

func thisMachine(view Host) machine {
	if view == nil {
		view = files.Open("")
	}
	// Without its persistence daemon, nvidia-smi takes about a second for each GPU.
	const timeout = 15 * time.Second
	return machine{view: view, root: cmp.Or(view.Getenv("HIPBUILD_PROBE_ROOT"), "/"), timeout: timeout}
}

func (m machine) survey(ctx context.Context) (Survey, error) {
	var s Survey
	m.addAMD(&s)
	err := m.addNVIDIA(ctx, &s)
	return s, err
}

func (m machine) path(parts ...string) string {
	return filepath.Join(m.root, filepath.Join(parts...))
}

// read bypasses the view, which trusts a file's stat: the kernel's files change without it.
func (m machine) read(parts ...string) (string, error) {
	data, err := os.ReadFile(m.path(parts...))
	return strings.TrimSpace(string(data)), err
}

// toolFailure is a tool that ended by itself, with a status other than 0.
type toolFailure struct {
	tool   string
	status int
	output string
}

func (f *toolFailure) Error() string {
	firstLine, _, _ := strings.Cut(f.output, "\n")
	return fmt.Sprintf("%s failed with status %d: %s", f.tool, f.status, firstLine)
}

// ask runs a tool and returns its standard output.
func (m machine) ask(ctx context.Context, args ...string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	done := make(chan error, 1)
	go func() {
		outcome, err := process.Run(limited, process.Command{Args: args, Stdout: &stdout, Stderr: &stderr})
		if err == nil && outcome.ExitCode != 0 {
			err = &toolFailure{filepath.Base(args[0]), outcome.ExitCode, strings.TrimSpace(stderr.String() + stdout.String())}
		}
		done <- err
	}()

	// A process that is stuck inside a GPU driver cannot be killed, nor waited for.
	const timeToDie = 2 * time.Second
	err := context.DeadlineExceeded
	select {
	case err = <-done:
	case <-time.After(m.timeout + timeToDie):
	}
	switch {
	case err == nil:
		return stdout.String(), nil
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return "", fmt.Errorf("%s timed out after %v; to build without asking it, name the GPUs with --gpus", filepath.Base(args[0]), m.timeout)
	}
	return "", err
}

// withCatalog completes a device, and takes from the catalog what a tool does not tell.
func withCatalog(d gpu.Device) (gpu.Device, error) {
	product, known := gpu.Lookup(d.Name)
	if d.Arch == "" && d.TargetID == "" {
		if !known {
			return d, fmt.Errorf("the arch of %q is not given, and the catalog lacks it", d.Name)
		}
		d.Arch = product.Arch
	}
	d, err := gpu.Complete(d)
	if err != nil || !known || product.Arch != d.Arch {
		return d, err
	}
	d.ComputeUnits = cmp.Or(d.ComputeUnits, product.ComputeUnits)
	d.Integrated = d.Integrated || product.Integrated
	if d.Chiplets == 0 && d.ComputeUnits == product.ComputeUnits {
		d.Chiplets = product.Chiplets
	}
	return d, nil
}
