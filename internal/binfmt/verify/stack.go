package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// StackReport is the outcome for many files together.
type StackReport struct {
	Version  int            `json:"version"`
	OK       bool           `json:"ok"`
	Verdicts []StackVerdict `json:"gpus"`
	// Files has those that hold or load device code, but for the loose code objects in folders.
	Files    []*Report `json:"files"`
	Warnings []string  `json:"warnings,omitempty"`
}

// StackVerdict is the outcome for one GPU. The counts are of files; one that
// loads counts under the least direct kind of code that it or its libraries use.
type StackVerdict struct {
	GPU         string    `json:"gpu"`
	OK          bool      `json:"ok"`
	Native      int       `json:"native"`
	Generic     int       `json:"generic"`
	JIT         int       `json:"jit"`
	Failing     int       `json:"failing"`
	OtherVendor int       `json:"other_vendor"`
	Problems    []Problem `json:"problems,omitempty"`
}

func (v *StackVerdict) add(one Verdict) {
	uses := func(kind gpu.Kind) bool {
		return slices.ContainsFunc(one.Uses, func(u Use) bool { return u.Kind == kind })
	}
	switch {
	case !one.OK:
		v.Failing++
	case uses(gpu.JIT):
		v.JIT++
	case uses(gpu.Generic):
		v.Generic++
	default:
		v.Native++
	}
	for _, problem := range one.Problems {
		v.Problems = appendNew(v.Problems, problem)
	}
}

type stack struct {
	*checker
	*StackReport
	loose map[string][]*outcome // by folder
}

// Stack checks files and all that lies in folders, each with the libraries that it needs.
func Stack(ctx context.Context, paths []string, selection gpu.Selection, rocm ROCm) (*StackReport, error) {
	s := stack{newChecker(selection, rocm), &StackReport{Version: reportVersion, OK: true, Files: []*Report{}}, map[string][]*outcome{}}
	for _, subject := range s.subjects {
		s.Verdicts = append(s.Verdicts, StackVerdict{GPU: subject.name})
	}
	for _, found := range fatbin.Find(paths...) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		switch err := s.addFile(found); {
		case err == nil, found.Skips(err):
		case errors.Is(err, fatbin.ErrUnknownFormat): // such as a script among bin/*
			s.Warnings = append(s.Warnings, err.Error())
		default:
			for i := range s.Verdicts {
				text := "cannot be checked: " + strings.TrimPrefix(err.Error(), found.Path+": ")
				s.Verdicts[i].add(Verdict{Problems: []Problem{{found.Path, text, "mend the file, or leave it out"}}})
			}
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(s.loose)) {
		s.addLoose(folder)
	}
	for i, subject := range s.subjects {
		v := &s.Verdicts[i]
		if v.Native+v.Generic+v.JIT+v.Failing == 0 {
			v.Problems = []Problem{{sample(paths), fmt.Sprintf("holds no %s code", vendorName(subject.vendor())), "name the files that these nodes will run"}}
		}
		v.OK = v.Problems == nil
		s.OK = s.OK && v.OK
	}
	return s.StackReport, nil
}

var archFolder = lazyregexp.New(`/(gfx\d[^/]*|sm_?\d+[af]?)(/|$)`)

func (s stack) addFile(found fatbin.Found) error {
	if found.Err != nil || !found.Named && IsRuntime(filepath.Base(found.Path)) {
		return found.Err
	}
	programs, err := s.programs(found.Path)
	if err != nil {
		return err
	}
	if root := programs[s.vendors[0]].binaries[0]; root.loose && !found.Named {
		// A library's kpack archives are checked with it.
		if filepath.Ext(found.Path) != ".kpack" && (root.serves[gpu.AMD] || root.serves[gpu.NVIDIA]) {
			folder := filepath.Clean(archFolder.ReplaceAllString(filepath.Dir(found.Path), "/"))
			s.loose[folder] = append(s.loose[folder], root)
		}
		return nil
	}
	report := s.report(found.Path, programs)
	all := report.Verdicts
	report.Verdicts, report.OK = nil, true
	for i, subject := range s.subjects {
		p, other := programs[subject.vendor()], otherVendor(subject.vendor())
		forOther := !p.serves(subject.vendor()) && (p.serves(other) || programs[other] != nil && programs[other].serves(other))
		switch {
		case forOther && !found.Named:
			s.Verdicts[i].OtherVendor++
		case forOther || p.serves(subject.vendor()) || p.absent != nil:
			s.Verdicts[i].add(all[i])
			report.Verdicts, report.OK = append(report.Verdicts, all[i]), report.OK && all[i].OK
		}
	}
	if report.Verdicts != nil {
		s.Files = append(s.Files, report)
		for _, warning := range report.Warnings {
			s.Warnings = appendNew(s.Warnings, warning)
		}
	}
	return nil
}

// addLoose checks a folder's code objects. Their library picks among them by
// arch, so a GPU needs only some, and those must be sound.
func (s stack) addLoose(folder string) {
	for i, subject := range s.subjects {
		files := slices.DeleteFunc(slices.Clone(s.loose[folder]), func(o *outcome) bool { return !o.serves[subject.vendor()] })
		s.Verdicts[i].OtherVendor += len(s.loose[folder]) - len(files)
		for _, device := range subject.devices {
			var held []string
			served := false
			for _, o := range files {
				if held = append(held, o.held...); o.on[device].uses != nil {
					served = true
					if device == subject.devices[0] || o.on[device].problems != nil {
						s.Verdicts[i].add(Verdict{OK: o.on[device].problems == nil, Uses: o.on[device].uses, Problems: o.on[device].problems})
					}
				}
			}
			if slices.Sort(held); !served && held != nil {
				text := fmt.Sprintf("has no code object for %s; it holds %s", device.Target(), strings.Join(slices.Compact(held), ", "))
				s.Verdicts[i].add(Verdict{Problems: []Problem{{folder, text, obtainFor(folder, device.Target().Processor)}}})
				break
			}
		}
	}
}

// WriteText prints each GPU's problems, and then the table. The warnings are left to the caller.
func (r *StackReport) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, v := range r.Verdicts {
		if !v.OK {
			fmt.Fprintf(&text, "%s: will not load\n", v.GPU)
			for _, problem := range v.Problems {
				fmt.Fprintf(&text, "  %s\n", problem)
			}
			text.WriteString("\n")
		}
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GPU\tVERDICT\tNATIVE\tGENERIC\tJIT\tFAILING\tOTHER VENDOR")
	for _, v := range r.Verdicts {
		verdict := map[bool]string{true: "ok", false: "will not load"}[v.OK]
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\n", v.GPU, verdict, v.Native, v.Generic, v.JIT, v.Failing, v.OtherVendor)
	}
	_ = table.Flush() // a Builder takes all
	_, err := io.WriteString(w, text.String())
	return err
}
