package verify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/fatbin"
	"github.com/hipbuild/hipbuild/internal/runner"
)

// rulesVersion is in the key of a link's check. Raise it when the check gets stricter.
const rulesVersion = "3"

// Link checks a file that was just linked for label.Vendor, as a cached action.
// label.Subject names the file in messages.
//
// A file without device code passes unless it registers kernels, and shared
// libraries are not followed: a project's own are checked at their links.
func Link(ctx context.Context, r *runner.Runner, label runner.Label, file runner.Artifact, selection gpu.Selection) error {
	devices := linkDevices(selection, gpu.Vendor(label.Vendor))
	salt := []string{"verify.Link", rulesVersion, label.Subject}
	for _, device := range devices {
		salt = append(salt, device.Target().String())
	}
	result, err := r.Run(ctx, &runner.Action{
		Label:   label.With(runner.Verify, "", ""),
		Salt:    salt,
		Inputs:  []runner.Input{{Name: "linked", File: file}},
		Outputs: []string{"warning"},
		Local:   true,
		Func: func(_ context.Context, work string) error {
			warning, err := checkLinked(filepath.Join(work, "linked"), label.Subject, devices)
			return errors.Join(err, os.WriteFile(filepath.Join(work, "warning"), []byte(warning), 0o666))
		},
	})
	if err != nil || result.Files["warning"].Size <= 0 {
		return err
	}
	warning, err := r.Read(ctx, result.Files["warning"])
	if err == nil {
		r.Warn(string(warning))
	}
	return err
}

// checkLinked only warns of a file that it cannot read. The linker has just
// accepted it, so it is more likely of a newer format than broken.
func checkLinked(path, name string, devices []gpu.Device) (warning string, err error) {
	file, err := fatbin.Open(path)
	if errors.As(err, new(*os.PathError)) {
		return "", err
	}
	if err != nil {
		return fmt.Sprintf("%s was not verified: %s", name, strings.TrimPrefix(err.Error(), path+": ")), nil
	}
	var lines []string
	for _, device := range devices {
		for _, problem := range runCheck(binary{name, file}, device, ROCm{}).problems {
			lines = appendNew(lines, "  "+problem.String())
		}
	}
	if lines != nil {
		return "", fmt.Errorf("%s would not work on every GPU named:\n%s", name, strings.Join(lines, "\n"))
	}
	return "", nil
}

// linkDevices returns a device for each of a vendor's targets and modes. For a
// portable target that is one GPU which has to fall back on it.
func linkDevices(selection gpu.Selection, vendor gpu.Vendor) []gpu.Device {
	var devices []gpu.Device
	add := func(device gpu.Device) {
		same := func(d gpu.Device) bool { return d.Target() == device.Target() }
		if device.Vendor == vendor && !slices.ContainsFunc(devices, same) {
			devices = append(devices, device)
		}
	}
	for _, device := range selection.Devices {
		add(device)
	}
	for _, target := range selection.Targets {
		if target.Kind() == gpu.Native {
			continue
		}
		for _, device := range coveredBy(target) {
			if chosen, _, _ := gpu.Pick(device, selection.Targets); chosen == target {
				add(device)
				break
			}
		}
	}
	return devices
}
