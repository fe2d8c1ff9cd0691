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
// label.Subject names the file in messages. With subsets, a source may have been compiled for only some of the GPUs.
//
// A file without device code passes unless it registers kernels, and shared
// libraries are not followed: a project's own are checked at their links.
func VerifyLink(ctx context.Context, r *runner.Runner, label runner.Label, file runner.Artifact, selection gpu.Selection, subsets bool) error {
	devices := verify.LinkDevices(selection, gpu.Vendor(label.Vendor))
	check, salt := verify.Linked, []string{"verify.Link", label.Subject}
	if subsets {
		check, salt[0] = verify.LinkedFromSubsets, "verify.LinkedFromSubsets"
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
	warning, err := r.Read(ctx, result.Files["warning"])
	if err == nil {
		r.Warn(string(warning))
	}
	return err
}
