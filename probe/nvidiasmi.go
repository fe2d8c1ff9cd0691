package probe

import (
	"context"
	"errors"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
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
	var all Survey
	for line := range strings.Lines(text) {
		if uuid, rest, ok := strings.Cut(strings.TrimSpace(line), ", "); ok {
			seen := sighting{vendor: gpu.NVIDIA, uuid: uuid, name: rest}
			if at := strings.LastIndex(rest, ", "); at >= 0 {
				seen.name = rest[:at]
				seen.set("compute_cap", rest[at+2:])
			}
			all.add(seen)
		}
	}
	return all, err
}
