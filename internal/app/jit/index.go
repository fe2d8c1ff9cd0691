// Package jit makes code objects: ahead of time in a build, and on demand into
// a library that later processes reuse.
//
// A build leaves three things in code/ for each target: the prebuilt variants,
// an Index of them, and a Recipe from which any machine with a compiler can make
// more. <hipbuild/jit.h> reads the index and the library in C, so the formats
// and the order of lookup here have a twin there; tests hold the two together.
package jit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
)

const (
	indexHeading    = "hipbuild-code 1"
	indexExtension  = ".index"
	recipeExtension = ".recipe"
)

// Index is what a lookup needs to know of one target, for one vendor.
type Index struct {
	Name     string
	Vendor   gpu.Vendor
	Digest   string // of the recipe
	Defaults tune.Params
	Prebuilt []Prebuilt // best first
	Tuned    []tune.Winner
}

// Prebuilt is a code object that a build made.
type Prebuilt struct {
	Target gpu.Target
	// MadeFor lists the compute units of the GPUs whose facts it was compiled
	// with. It is nil for code that does not ask for those facts.
	MadeFor []int
	File    string // beside the index
	Params  tune.Params
}

// encode writes lines of fields. Only a problem's name, which comes last, can hold a space.
func (x *Index) encode() []byte {
	text := fmt.Appendf(nil, "%s\nvendor %s\ndigest %s\ndefault %s\n", indexHeading, x.Vendor, x.Digest, x.Defaults)
	for _, p := range x.Prebuilt {
		madeFor := "*"
		if p.MadeFor != nil {
			madeFor = strings.ReplaceAll(strings.Trim(fmt.Sprint(p.MadeFor), "[]"), " ", ",")
		}
		text = fmt.Appendf(text, "code %s %s %s %s %s %s\n", p.Target.Kind(), p.Target, reach(p.Target), madeFor, p.File, p.Params)
	}
	for _, w := range x.Tuned {
		text = fmt.Appendf(text, "tuned %s %d %d %s %s\n", w.Arch, w.ComputeUnits, w.Chiplets, w.Params, w.Problem)
	}
	return text
}

// reach spares the C code the tables of package gpu: it is a list of
// processors, "*" for all, or a range of compute capabilities, with any gaps after a "!".
func reach(t gpu.Target) string {
	switch {
	case t.Processor == gpu.SPIRV:
		return "*"
	case t.Vendor == gpu.AMD && t.Kind() == gpu.Generic && t.Known():
		return strings.Join(t.Covers(), ",")
	case t.Vendor == gpu.AMD:
		return t.Processor
	}
	major, minor := t.Capability()
	const beyondAny = 999
	first := 10*major + minor
	isGap := func(capability int) bool { return !loads(t, gpu.Device{Arch: fmt.Sprint("sm_", capability)}) }
	last := beyondAny
	for last > first && isGap(last) {
		last--
	}
	var gaps []string
	for capability := first + 1; capability < last; capability++ {
		if isGap(capability) {
			gaps = append(gaps, fmt.Sprint(capability))
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%d-%d!%s", first, last, strings.Join(gaps, ",")), "!")
}

func loads(t gpu.Target, d gpu.Device) bool {
	_, _, ok := gpu.Pick(d, []gpu.Target{t})
	return ok
}

// ReadIndex reads a target's index in dir.
func ReadIndex(dir, name string) (*Index, error) {
	path := filepath.Join(dir, name+indexExtension)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
	if lines[0] != indexHeading {
		return nil, fmt.Errorf("%s is damaged, or from another version of hipbuild; build again", path)
	}
	x := &Index{Name: name}
	for i, line := range lines[1:] {
		if err := x.addLine(line); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
	}
	if x.Defaults == nil || x.Digest == "" {
		return nil, fmt.Errorf("%s is cut short; build again", path)
	}
	return x, nil
}

func (x *Index) addLine(line string) (err error) {
	keyword, rest, _ := strings.Cut(line, " ")
	switch keyword {
	case "vendor":
		x.Vendor = gpu.Vendor(rest)
	case "digest":
		x.Digest = rest
	case "default":
		x.Defaults, err = parseParams(rest)
	case "code":
		err = x.addPrebuilt(strings.Split(rest, " "))
	case "tuned":
		err = x.addTuned(strings.SplitN(rest, " ", 5))
	}
	return err
}

var errBadLine = errors.New("a damaged line; build again")

func (x *Index) addPrebuilt(fields []string) (err error) {
	if len(fields) != 6 || fields[4] != filepath.Base(fields[4]) {
		return errBadLine
	}
	p := Prebuilt{File: fields[4]}
	if p.Target, err = gpu.ParseTarget(fields[1]); err != nil {
		return err
	}
	for item := range strings.SplitSeq(fields[3], ",") {
		if units, err := strconv.Atoi(item); err == nil {
			p.MadeFor = append(p.MadeFor, units)
		}
	}
	p.Params, err = parseParams(fields[5])
	x.Prebuilt = append(x.Prebuilt, p)
	return err
}

func (x *Index) addTuned(fields []string) (err error) {
	if len(fields) != 5 {
		return errBadLine
	}
	w := tune.Winner{Arch: fields[0], Problem: fields[4]}
	if _, err := fmt.Sscan(fields[1]+" "+fields[2], &w.ComputeUnits, &w.Chiplets); err != nil {
		return errBadLine
	}
	w.Params, err = parseParams(fields[3])
	x.Tuned = append(x.Tuned, w)
	return err
}

func parseParams(text string) (tune.Params, error) {
	if text == "-" {
		return tune.Params{}, nil
	}
	return tune.ParseParams(strings.Split(text, ","))
}

// Targets lists what the prebuilt variants were made for.
func (x *Index) Targets() []gpu.Target {
	var targets []gpu.Target
	for _, p := range x.Prebuilt {
		if !slices.Contains(targets, p.Target) {
			targets = append(targets, p.Target)
		}
	}
	return targets
}

// Files lists the target's files. The index is last: written last, it names no file that is not there yet.
func (x *Index) Files() []string {
	var names []string
	for _, p := range x.Prebuilt {
		names = append(names, p.File)
	}
	return append(names, x.Name+recipeExtension, x.Name+indexExtension)
}

// removeDropped removes the files that only an earlier index named.
func (x *Index) removeDropped(earlier *Index, dir string) error {
	if earlier == nil {
		return nil
	}
	kept := x.Files()
	for _, file := range earlier.Files() {
		if slices.Contains(kept, file) {
			continue
		}
		if err := os.Remove(filepath.Join(dir, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
