package clang

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const (
	fatbinSection  = ".hip_fatbin"
	offloadSection = ".llvm.offloading"
	placeholder    = "hipbuild: device code goes here\n"
)

// object packs a source's parts into the file that the stock driver would make.
func (d *Driver) object(ctx context.Context, label runner.Label, plan *compilePlan, p *parts) (runner.Artifact, error) {
	if file, packed := p.files[objectFile]; packed {
		return file, nil
	}
	host := plan.host.output()
	made := map[string]runner.Artifact{host: p.files[hostFile]}
	var j job
	switch {
	case plan.form == bundled:
		j = plan.joins[0]
		for _, pass := range plan.passes {
			made[pass.output()] = p.files[deviceFile+pass.arch]
		}
	case plan.hostIsBitcode():
		made[packageFile] = p.files[packageFile]
		j = job{
			plan.host.job[0], "-cc1", "-triple", valueOf(plan.host.job, "-triple"), "-emit-llvm-bc", "-flto=" + joinedValue(plan.host.job, "-flto="),
			"-disable-llvm-passes", "-fembed-offload-object=" + inWork(packageFile), "-o", inWork(objectName), "-x", "ir", inWork(host),
		}
		j = j.replaced("-flto=") // -emit-llvm gives bitcode too
	default:
		return d.swapSection(ctx, label, p.files[hostFile], offloadSection, p.files[packageFile])
	}
	return d.output(ctx, d.jobAction(label.With(runner.Bundle, "", "object"), made, j), j.output())
}

// swapSection gives a section of an object other content.
func (d *Driver) swapSection(ctx context.Context, label runner.Label, object runner.Artifact, section string, content runner.Artifact) (runner.Artifact, error) {
	return d.output(ctx, &runner.Action{
		Label:   label.With(runner.Bundle, "", "object"),
		Inputs:  []runner.Input{{Name: "before", File: object}, {Name: "content", File: content}},
		Salt:    []string{"swap " + section},
		Outputs: []string{objectName},
		Func: func(_ context.Context, work string) error {
			data, err := os.ReadFile(filepath.Join(work, "before"))
			if err != nil {
				return err
			}
			content, err := os.ReadFile(filepath.Join(work, "content"))
			if err != nil {
				return err
			}
			if data, err = fatbin.WithSection(data, section, content); err != nil {
				return fmt.Errorf("%s: %w", label.Subject, err)
			}
			return os.WriteFile(filepath.Join(work, objectName), data, 0o666)
		},
	}, objectName)
}

// Archive makes a static library of ordinary fat objects.
func (d *Driver) Archive(ctx context.Context, target, name string, members []driver.Object) (runner.Artifact, error) {
	inputs := make([]runner.Input, len(members))
	err := d.r.Parallel(ctx, len(members), func(ctx context.Context, i int) (err error) {
		inputs[i].Name = members[i].Name
		inputs[i].File, err = members[i].File(ctx)
		return err
	})
	if err != nil {
		return runner.Artifact{}, err
	}
	return d.archive(ctx, runner.Label{Vendor: "amd", Target: target, Subject: name}, inputs)
}

func (d *Driver) archive(ctx context.Context, label runner.Label, members []runner.Input) (runner.Artifact, error) {
	const name = "library.a"
	command := []string{d.tool("llvm-ar"), "qcsD", name}
	for _, member := range members {
		command = append(command, "./"+member.Name)
	}
	a := &runner.Action{Label: label.With(runner.Archive, "", ""), Commands: [][]string{command}, Inputs: members, Outputs: []string{name}}
	return d.output(ctx, d.withResponseFile(a), name)
}
