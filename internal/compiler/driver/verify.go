package driver

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/verify"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// VerifyLink checks a file that was just linked for label.Vendor, as a cached action.
// label.Subject names the file in messages. With inputs, a source may have been compiled for only some of
// the GPUs. It is called only then, and lists the objects and archives in which to look for that source's name.
//
// A file without device code passes unless it registers kernels, and shared
// libraries are not followed: a project's own are checked at their links.
func VerifyLink(ctx context.Context, r *runner.Runner, label runner.Label, file runner.Artifact, selection gpu.Selection, inputs func() []string) error {
	devices := verify.LinkDevices(selection, gpu.Vendor(label.Vendor))
	check, salt := verify.Linked, []string{"verify.Link", label.Subject}
	if inputs != nil {
		salt[0] = "verify.LinkedFromSubsets"
		check = func(path, name string, devices []gpu.Device) (string, error) {
			return verify.LinkedFromSubsets(path, name, devices, nil)
		}
	}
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
			warning, err := check(filepath.Join(work, "linked"), label.Subject, devices)
			return errors.Join(err, os.WriteFile(filepath.Join(work, "warning"), []byte(warning), 0o666))
		},
	})
	if err != nil || result.Files["warning"].Size <= 0 {
		return err
	}
	if inputs != nil { // no key holds those files, so the names are not stored
		path, err := r.Path(ctx, file)
		if err != nil {
			return err
		}
		warning, err := verify.LinkedFromSubsets(path, label.Subject, devices, append([]string{}, inputs()...))
		if err == nil {
			r.Warn(warning)
		}
		return err
	}
	warning, err := r.Read(ctx, result.Files["warning"])
	if err == nil {
		r.Warn(string(warning))
	}
	return err
}
