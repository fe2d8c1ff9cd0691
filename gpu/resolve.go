package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// Selection is a resolved list of GPUs.
type Selection struct {
	// Targets is what to compile for: each once, sorted.
	Targets []Target
	// Devices holds the GPUs named, each once, in the order of the list. A bare
	// arch is here under its own name, with the smallest figures among the
	// catalog's products of that arch. A portable target names no device.
	Devices []Device
}

// Archs lists the canonical target IDs of one vendor, sorted.
func (s Selection) Archs(vendor Vendor) []string {
	var archs []string
	for _, t := range s.Targets {
		if t.Vendor == vendor {
			archs = append(archs, t.String())
		}
	}
	return archs
}

// Vendors lists the vendors that have a target, AMD first.
func (s Selection) Vendors() []Vendor {
	var vendors []Vendor
	for _, t := range s.Targets {
		vendors = append(vendors, t.Vendor)
	}
	return slices.Compact(vendors)
}

// EntryError is a fault in one entry of a list of GPUs.
type EntryError struct {
	Index   int    // of the entry in the list
	Problem string // such as `unknown GPU "mi120"`
	Hint    string // such as `did you mean "mi210" (gfx90a)?`; may be empty
}

func (e *EntryError) Error() string {
	if e.Hint == "" {
		return e.Problem
	}
	return e.Problem + "; " + e.Hint
}

// Resolve turns a list of products, archs, target IDs, keys of custom, "native"
// and "cluster" into targets and devices. The functions native and cluster are
// called only if the list has their word. Where one is nil its word is passed
// over, so that a list can be checked without probing.
//
// A product or a probed GPU is built for its plain arch, which loads in every
// mode. A fault in an entry is reported as an *EntryError.
func Resolve(names []string, custom map[string]Device, native, cluster func() ([]Device, error)) (Selection, error) {
	if len(names) == 0 {
		return Selection{}, diag.Usagef("the list of GPUs is empty; name some, as in --gpus mi210,a100")
	}
	r := resolver{custom: custom, native: native, cluster: cluster, namedBy: map[Target]string{}}
	for i, name := range names {
		err := r.add(strings.TrimSpace(name))
		if entry := (*EntryError)(nil); errors.As(err, &entry) {
			entry.Index = i
			return Selection{}, diag.Usage(entry)
		}
		if err != nil {
			return Selection{}, err
		}
	}
	slices.SortFunc(r.Targets, func(a, b Target) int {
		return cmp.Or(cmp.Compare(a.Vendor, b.Vendor), cmp.Compare(a.String(), b.String()))
	})
	return r.Selection, nil
}

type resolver struct {
	Selection
	custom          map[string]Device
	native, cluster func() ([]Device, error)
	namedBy         map[Target]string
}

func (r *resolver) add(name string) error {
	switch strings.ToLower(name) {
	case "native":
		return r.addProbed(name, r.native, `"native" stands for the GPUs of this machine, and none is visible (see "hipbuild probe")`)
	case "cluster":
		return r.addProbed(name, r.cluster, `"cluster" stands for the GPUs that Slurm lists, and it lists none of a known type`)
	}
	if described, ok := r.custom[name]; ok {
		return r.addCustom(name, described)
	}
	if d, ok := Lookup(name); ok {
		return r.addDevice(name, d)
	}
	t, err := ParseTarget(name)
	if err != nil {
		return unknown(name, err, r.custom)
	}
	if t.Kind() == Native {
		d, err := bareDevice(t)
		if err != nil {
			return err
		}
		r.remember(d)
	}
	return r.addTarget(name, t)
}

func (r *resolver) addCustom(name string, described Device) error {
	described.Name = name
	d, err := Complete(described)
	if err != nil {
		return &EntryError{Problem: fmt.Sprintf("device %q: %v", name, err)}
	}
	r.remember(d)
	return r.addTarget(name, described.Target())
}

func (r *resolver) addProbed(name string, probe func() ([]Device, error), whenNone string) error {
	if probe == nil {
		return nil
	}
	devices, err := probe()
	if err != nil {
		return fmt.Errorf("finding the %s GPUs: %w", name, err)
	}
	if len(devices) == 0 {
		return &EntryError{Problem: whenNone, Hint: "name the GPUs to build for, as in --gpus mi210,a100"}
	}
	for _, d := range devices {
		if d, err = Complete(d); err != nil {
			return err
		}
		if err := r.addDevice(name, d); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) addDevice(name string, d Device) error {
	r.remember(d)
	return r.addTarget(name, Target{Vendor: d.Vendor, Processor: d.Arch})
}

func (r *resolver) remember(d Device) {
	if !slices.Contains(r.Devices, d) {
		r.Devices = append(r.Devices, d)
	}
}

// addTarget refuses what an offload bundle cannot hold: one processor with a
// feature both set and left open.
func (r *resolver) addTarget(name string, t Target) error {
	if slices.Contains(r.Targets, t) {
		return nil
	}
	for _, other := range r.Targets {
		sameFeatures := (t.SRAMECC == Any) == (other.SRAMECC == Any) && (t.XNACK == Any) == (other.XNACK == Any)
		if other.Processor == t.Processor && !sameFeatures {
			return &EntryError{
				Problem: fmt.Sprintf("%s cannot be built beside %s", describeEntry(name, t), describeEntry(r.namedBy[other], other)),
				Hint:    fmt.Sprintf("set the same features in every entry for %s, or none, which runs in every mode", t.Processor),
			}
		}
	}
	r.Targets = append(r.Targets, t)
	r.namedBy[t] = name
	return nil
}

func describeEntry(name string, t Target) string {
	if name == t.String() {
		return fmt.Sprintf("%q", name)
	}
	return fmt.Sprintf("%q (%s)", name, t)
}

// SplitList splits a list of GPUs from a command line at commas, semicolons and
// spaces. Words that spell a product, such as "AMD Instinct MI210", stay together.
func SplitList(s string) []string {
	var names []string
	for item := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ',' || r == ';' }) {
		rest := strings.FieldsFunc(item, unicode.IsSpace)
		for len(rest) > 0 {
			n := productLength(rest)
			names = append(names, strings.Join(rest[:n], " "))
			rest = rest[n:]
		}
	}
	return names
}

// productLength counts the words of the longest product name at the start, or is 1.
func productLength(fields []string) int {
	const longestName = 10
	for n := min(len(fields), longestName); n > 1; n-- {
		if _, ok := Lookup(strings.Join(fields[:n], " ")); ok {
			return n
		}
	}
	return 1
}
