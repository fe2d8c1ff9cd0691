package clang

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Flags such as --coverage and -gsplit-dwarf write files beside the object, and
// put their names into it. So the driver is asked with the object's real path,
// and each pass keeps those names, but writes into its private folder.

const (
	sideFilePrefix = "side-"
	// splitDebugFolderFlag says where a linker that generates code writes split debug information.
	splitDebugFolderFlag = "-plugin-opt=dwo_dir="
)

// sideFileFlags are the cc1 flags whose value is written, and shows in no object.
var sideFileFlags = []string{"-split-dwarf-output", "-coverage-notes-file", "-stack-usage-file"}

// queryCompile asks for the jobs that compile asked, and returns them as jobs that compile standIn to objectName.
func (d *Driver) queryCompile(ctx context.Context, in Invocation, asked, standIn string) (answer, error) {
	line, output := cmdline.GCC.Parse(in.Args[1:]), inWork(objectName)
	if in.Output != "" {
		line, output = line.Without(cmdline.NamesOutput), in.Output
	}
	if err := line.Refuse(cmdline.Uncacheable); err != nil {
		return answer{}, err
	}
	got, err := d.query(ctx, in.Label, append(slices.Clone(in.Args), "-c", asked, "-o", output), []string{standIn})
	for i := 0; err == nil && i < len(got.jobs); i++ {
		j := got.jobs[i]
		if j.isCC1() && j[len(j)-1] == asked {
			j[len(j)-1] = inWork(standIn)
		}
		if at := slices.Index(j, "-main-file-name"); at >= 0 && j[at+1] == filepath.Base(asked) {
			j[at+1] = standIn
		}
		if at := j.outputAt(); at >= 0 && strings.TrimPrefix(j[at], "-output=") == output {
			j[at] = strings.TrimSuffix(j[at], output) + inWork(objectName)
		}
		// lld would use that folder for bitcode only, and checkSideFiles lets none reach it.
		got.jobs[i], err = withoutPrefixed(j, splitDebugFolderFlag), checkSideFiles(j, in.Output != "")
	}
	return got, err
}

// checkSideFiles refuses a job whose side files could not be told, or are left for a later job to write.
func checkSideFiles(j job, atRealPath bool) error {
	flags := cmdline.CC1.Parse(j[1:]).With(cmdline.NamesOutput)
	if len(flags) > 0 && (!atRealPath || !slices.Contains(j, "-emit-obj") || anyHasPrefix(flags.Values(cmdline.NamesOutput), runner.Work)) {
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, flags[0].Name)
	}
	return nil
}

func hasSideFiles(j job) bool {
	_, found := cmdline.CC1.Parse(j[1:]).Find(cmdline.NamesOutput)
	return found
}

// redirectSideFiles makes outputs of the files that a cc1 action would write beside the object.
// Those that it has no use for stay empty.
func redirectSideFiles(a *runner.Action) {
	var names []string
	line := cmdline.CC1.Parse(a.Commands[0][1:])
	for i, arg := range line {
		if slices.Contains(sideFileFlags, arg.Name) {
			names = append(names, sideFilePrefix+filepath.Base(arg.Value))
			line[i] = arg.WithValue(inWork(names[len(names)-1]))
		}
	}
	if names == nil {
		return
	}
	a.Commands[0], a.Outputs = append(a.Commands[0][:1:1], line.Words()...), append(a.Outputs, names...)
	a.Before = func(work string) (err error) {
		for _, name := range names {
			err = errors.Join(err, os.WriteFile(filepath.Join(work, name), nil, 0o666))
		}
		return err
	}
}

func (c *compilation) sideFiles() map[string]runner.Artifact {
	found := map[string]runner.Artifact{}
	for _, result := range c.parsed {
		for name, file := range result.Files {
			if strings.HasPrefix(name, sideFilePrefix) && file.Size > 0 {
				found[name] = file
			}
		}
	}
	return found
}

func sideFilesBeside(output string, made map[string]runner.Artifact) map[string]runner.Artifact {
	dir, _ := filepath.Split(output)
	byPath := map[string]runner.Artifact{}
	for name, file := range made {
		if base, isSide := strings.CutPrefix(name, sideFilePrefix); isSide {
			byPath[dir+base] = file
		}
	}
	return byPath
}
