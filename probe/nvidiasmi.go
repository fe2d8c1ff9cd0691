package probe

import (
	"context"
	"errors"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

func (m machine) addNVIDIA(ctx context.Context, s *Survey) error {
	driver, _ := m.read("proc/driver/nvidia/version")
	tool, installed := m.view.LookPath("nvidia-smi")
	if !installed {
		if driver != "" {
			s.notef("the NVIDIA driver is loaded, and nvidia-smi is not on PATH")
		}
		return nil
	}

	// GPUs come and go with a boot, a driver, a container, or a job's cgroup.
	boot, _ := m.read("proc/sys/kernel/random/boot_id")
	cgroup, _ := m.read("proc/self/cgroup")
	key := append([]string{"nvidia-smi", tool, boot, driver, cgroup}, m.nvidiaDeviceFiles()...)
	all, err := remember(m.view, key, func(view Host) (Survey, error) {
		_, _ = view.Digest(tool)
		all, err := m.queryNVIDIA(ctx, tool)
		// A login node often has the tool, and no driver or no GPU.
		const noDevicesFound = 6
		if failure := (*toolFailure)(nil); errors.As(err, &failure) && (driver == "" || failure.status == noDevicesFound) {
			return Survey{Notes: []string{failure.Error()}}, nil
		}
		return all, err
	})
	s.Notes = append(s.Notes, all.Notes...)
	s.Warnings = append(s.Warnings, all.Warnings...)
	s.GPUs = append(s.GPUs, m.visibleNVIDIA(all.GPUs, s)...)
	return err
}

func (m machine) nvidiaDeviceFiles() []string {
	names := m.view.List(m.path("proc/driver/nvidia/gpus"))
	for _, name := range m.view.List(m.path("dev")) {
		if strings.HasPrefix(name, "nvidia") {
			names = append(names, name)
		}
	}
	return names
}

func (m machine) queryNVIDIA(ctx context.Context, tool string) (Survey, error) {
	text, err := m.ask(ctx, tool, "--query-gpu=uuid,name,compute_cap", "--format=csv,noheader")
	if failure := (*toolFailure)(nil); errors.As(err, &failure) && strings.Contains(failure.output, "compute_cap") {
		// An old driver lacks the field, and leaves the arch to the catalog.
		text, err = m.ask(ctx, tool, "--query-gpu=uuid,name", "--format=csv,noheader")
	}
	return parseNVIDIASMI(text), err
}

var (
	smiName       = lazyregexp.New(`^(NVIDIA|Tesla|GeForce|Quadro|TITAN|GRID|RTX|[A-Z]{1,2}\d{1,4}[A-Z]?\b)`)
	smiCapability = lazyregexp.New(`^(\d{1,2})\.(\d)$`)
	smiListRow    = lazyregexp.New(`^GPU \d+: (.+) \(UUID: (\S+)\)`)                   // -L
	smiDetailRow  = lazyregexp.New(`^Product Name\s*: (.+)`)                           // -q
	smiTableRow   = lazyregexp.New(`^\|\s+\d+\s+(\S.*?)(?:\.\.\.)?\s+(?:On|Off)\s*\|`) // no arguments
)

// parseNVIDIASMI reads any of nvidia-smi's listings.
func parseNVIDIASMI(text string) Survey {
	var s Survey
	for line := range strings.Lines(text) {
		found := parseSMILine(strings.TrimSpace(line))
		if found.Name == "" && found.Arch == "" {
			continue
		}
		var err error
		if found.Device, err = withCatalog(found.Device); err != nil {
			s.warnf("a GPU is left out: %v (nvidia-smi --query-gpu=name,compute_cap --format=csv tells it)", err)
			continue
		}
		s.GPUs = append(s.GPUs, found)
	}
	return s
}

func parseSMILine(line string) (found GPU) {
	if m := smiListRow.FindStringSubmatch(line); m != nil {
		return GPU{Device: gpu.Device{Name: m[1]}, UUID: m[2]}
	}
	for _, row := range []*lazyregexp.Regexp{smiDetailRow, smiTableRow} {
		if m := row.FindStringSubmatch(line); m != nil {
			return GPU{Device: gpu.Device{Name: m[1]}}
		}
	}
	// A CSV file may have any columns and no header, so cells are told by their looks.
	cells := strings.Split(line, ",")
	for _, cell := range cells {
		cell = strings.TrimSpace(cell)
		switch m := smiCapability.FindStringSubmatch(cell); {
		case m != nil && found.Arch == "":
			found.Arch = "sm_" + m[1] + m[2]
		case strings.HasPrefix(cell, "GPU-"):
			found.UUID = cell
		case found.Name == "" && smiName.MatchString(cell):
			found.Name = cell
		}
	}
	if _, known := gpu.Lookup(found.Name); found.Arch == "" && found.UUID == "" && !known {
		return GPU{} // prose
	}
	return found
}
