package jit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// Mode says where a lookup may find code.
type Mode int

// The values of HIPBUILD_JIT.
const (
	PrebuiltOnly Mode = iota
	Fallback          // an exact prebuilt match, the library, then any prebuilt that loads
	LibraryOnly
)

// ParseMode reads a value of HIPBUILD_JIT. With an error, the mode is PrebuiltOnly.
func ParseMode(text string) (Mode, error) {
	mode, ok := map[string]Mode{"": PrebuiltOnly, "0": PrebuiltOnly, "1": Fallback, "2": LibraryOnly}[text]
	if !ok {
		return PrebuiltOnly, fmt.Errorf("HIPBUILD_JIT=%q is not 0, 1 or 2, and means 0", text)
	}
	return mode, nil
}

// Code is one target's code for one vendor: what is prebuilt, and the means to make more.
type Code struct {
	*Index
	Dir    string // of the prebuilt files
	Recipe func() (*Recipe, error)
	// Named is what the project builds for. A variant for one of these
	// processors is made for the same target ID, such as sm_90a.
	Named []gpu.Target
	// Missing says why nothing is prebuilt.
	Missing string
}

// Folders lists where one vendor's code may lie under base: in a code folder,
// a build folder's profile or vendor, or an installation prefix.
func Folders(base string, vendor gpu.Vendor) []string {
	var folders []string
	for _, below := range []string{"", "code", "%s/code", "share/hipbuild/%s/code"} {
		folders = append(folders, filepath.Join(base, strings.ReplaceAll(below, "%s", string(vendor))))
	}
	return folders
}

// Names lists the targets that have code under base.
func Names(base string, vendor gpu.Vendor) []string {
	var names []string
	for _, dir := range Folders(base, vendor) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name, isIndex := strings.CutSuffix(entry.Name(), indexExtension)
			if x, err := ReadIndex(dir, name); isIndex && err == nil && x.Vendor == vendor && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Open finds a target's built or installed code under base. It needs no manifest.
func Open(base, name string, vendor gpu.Vendor) (*Code, error) {
	if name == "" || strings.Contains(name, "/") {
		return nil, diag.Usagef("%q is not the name of a target", name)
	}
	base, err := filepath.Abs(base)
	if err != nil {
		return nil, err
	}
	for _, dir := range Folders(base, vendor) {
		x, err := ReadIndex(dir, name)
		if errors.Is(err, fs.ErrNotExist) || (err == nil && x.Vendor != vendor) {
			continue
		} else if err != nil {
			return nil, err
		}
		recipe := sync.OnceValues(func() (*Recipe, error) { return ReadRecipe(dir, x) })
		return &Code{Index: x, Dir: dir, Recipe: recipe, Named: x.Targets()}, nil
	}
	return nil, fmt.Errorf("%s holds no %s code of a target %q", base, vendor, name)
}

// Request asks for a variant.
type Request struct {
	Device gpu.Device
	// Described marks a device that is not a real one or a product, so that its
	// other properties need not follow from its arch and compute units.
	Described bool
	Problem   string      // chooses tuned parameters; may be empty
	Set       tune.Params // wins over those
}

// Variant is a code object that loads on the device.
type Variant struct {
	Path   string      `json:"path"`
	Params tune.Params `json:"params"`
	Target string      `json:"target"`
	From   string      `json:"from"` // "prebuilt", "library" or "compiled"
}

// Wanted lays the tuned values over the defaults, and the request's over both.
func (x *Index) Wanted(request Request) (params tune.Params, tuned bool, err error) {
	if err := x.Defaults.Admit(request.Set); err != nil {
		return nil, false, diag.Usage(err)
	}
	params = x.Defaults
	if request.Problem != "" {
		if err := tune.CheckProblem(request.Problem); err != nil {
			return nil, false, diag.Usage(err)
		}
	}
	for _, w := range x.Tuned {
		if w.Problem == request.Problem && w.Fits(request.Device) {
			params, tuned = params.With(w.Params), true
		}
	}
	return params.With(request.Set), tuned, nil
}

// Get finds or makes the variant that fits a request best.
func (m *Maker) Get(ctx context.Context, c *Code, request Request, mode Mode) (Variant, error) {
	wanted, tuned, err := c.Wanted(request)
	if err != nil {
		return Variant{}, err
	}
	device := request.Device
	if request.Problem != "" && !tuned {
		m.Warn(fmt.Sprintf("%s: no tuning entry for %q on %s", c.Name, request.Problem, device))
	}
	if mode == LibraryOnly {
		return m.Obtain(ctx, c, request, wanted)
	}

	same := func(p Prebuilt) bool { return maps.Equal(p.Params, wanted) }
	exact := func(p Prebuilt) bool {
		return same(p) && IsNativeOn(p.Target, device) && (p.MadeFor == nil || slices.Contains(p.MadeFor, device.ComputeUnits))
	}
	if v, ok := c.firstPrebuilt(device, exact); ok {
		return v, nil
	}
	reason := errors.New("set HIPBUILD_JIT=1 to compile it on demand")
	if mode == Fallback {
		v, err := m.Obtain(ctx, c, request, wanted)
		if reason = err; err == nil || ctx.Err() != nil {
			return v, err
		}
	}
	if v, ok := c.firstPrebuilt(device, same, func(p Prebuilt) bool { return p.Params.Holds(request.Set) }); ok {
		if mode == Fallback {
			m.Warn(fmt.Sprintf("%v; using %s instead", reason, filepath.Base(v.Path)))
		}
		return v, nil
	}
	return Variant{}, fmt.Errorf("no prebuilt %s fits %s (%s); %w", describe(c.Name, wanted), device, c.holdings(), reason)
}

// firstPrebuilt returns the best variant that loads and passes the first test that any passes.
func (c *Code) firstPrebuilt(device gpu.Device, tests ...func(Prebuilt) bool) (Variant, bool) {
	for _, passes := range tests {
		for _, p := range c.Prebuilt {
			if !passes(p) || !loads(p.Target, device) {
				continue
			}
			path := filepath.Join(c.Dir, p.File)
			if _, err := os.Stat(path); err == nil {
				return Variant{Path: path, Params: p.Params, Target: p.Target.String(), From: "prebuilt"}, true
			}
		}
	}
	return Variant{}, false
}

func (c *Code) holdings() string {
	if c.Missing != "" {
		return c.Missing
	}
	var names []string
	for _, p := range c.Prebuilt {
		names = append(names, describe(p.Target.String(), p.Params))
	}
	return "the build made " + strings.Join(names, "; ")
}

func describe(name string, params tune.Params) string {
	if len(params) == 0 {
		return name
	}
	return name + " with " + params.String()
}
