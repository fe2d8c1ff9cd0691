package jit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

const recipeVersion = 1

// Recipe is all that it takes, besides a compiler, to make any variant of a
// target for any GPU of one vendor. Variants are compiled from its copy of the
// sources, so what is published under its digest cannot come from other text.
type Recipe struct {
	Version int
	Digest  string // of Inputs
	Inputs
	Params []manifest.Param
	// Named is the manifest's choice of toolchain, and Used the compiler of the build.
	Named toolchain.Overrides
	Used  string
}

// Inputs decide, with the parameters and the device, what code comes out.
type Inputs struct {
	Name      string
	Vendor    gpu.Vendor
	Sources   []planner.Compile // with no archs
	Passes    map[string]pass   // by target ID; "" for all others
	HeaderDir string            // where the sources expect <hipbuild/device.h>
	Kernels   []string          // that every variant must hold
	Compiler  string            // see compilerID

	Files map[string][]byte // relative to the project, or under the build mark
	// Foreign is a digest of the headers that belong to the machine.
	Foreign    string
	UsesDevice bool
}

// pass is what `when` tables add to one arch's device pass.
type pass struct {
	Defines, Flags []string
	Problem        string // why the arch cannot be built
}

// storedMark is the build folder in a recipe's file. The same text of a user's is stored with an escape.
const storedMark = "@BUILD@"

func encodedMark() []byte {
	quoted, _ := json.Marshal(runner.Build)
	return bytes.Trim(quoted, `"`)
}

func encodeRecipe(value any) ([]byte, error) {
	encoded, err := json.Marshal(value)
	for bytes.Contains(encoded, []byte(storedMark)) { // two may share an @
		encoded = bytes.ReplaceAll(encoded, []byte(storedMark), []byte(`\u0040`+storedMark[1:]))
	}
	return bytes.ReplaceAll(encoded, encodedMark(), []byte(storedMark)), err
}

func (in *Inputs) digest() (string, error) {
	encoded, err := encodeRecipe([]any{recipeVersion, in})
	return cache.Sum(encoded).String(), err
}

// ReadRecipe reads the recipe that belongs to an index in dir.
func ReadRecipe(dir string, x *Index) (*Recipe, error) {
	path := filepath.Join(dir, x.Name+recipeExtension)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Recipe
	if err := json.Unmarshal(bytes.ReplaceAll(data, []byte(storedMark), encodedMark()), &r); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if digest, err := r.digest(); err != nil || r.Version != recipeVersion || digest != x.Digest {
		return nil, fmt.Errorf("%s does not match its index, or is from another version of hipbuild; build or install again", path)
	}
	return &r, nil
}

// compiles returns the sources' settings for one variant.
func (r *Recipe) compiles(t gpu.Target, params tune.Params) ([]planner.Compile, error) {
	var only pass
	for _, id := range []string{"", plainTarget(t).String(), t.String()} {
		if found, ok := r.Passes[id]; ok {
			only = found
		}
	}
	if only.Problem != "" {
		return nil, fmt.Errorf("cannot build for %s: %s", t, only.Problem)
	}
	arch := t.String()
	return edited(withParams(r.Sources, r.Name, params), func(s *planner.Settings) {
		s.Archs = []string{arch}
		s.ArchDefines, s.ArchFlags = map[string][]string{arch: only.Defines}, map[string][]string{arch: only.Flags}
	}), nil
}

// plainTarget drops features, and the suffix of sm_90a.
func plainTarget(t gpu.Target) gpu.Target {
	if t.Vendor == gpu.NVIDIA {
		t.Processor = strings.TrimRight(t.Processor, "af")
	}
	return gpu.Target{Vendor: t.Vendor, Processor: t.Processor}
}

// withParams adds a macro per parameter. stem tells the variant's actions from the others'.
func withParams(sources []planner.Compile, stem string, params tune.Params) []planner.Compile {
	compiles := edited(sources, func(s *planner.Settings) {
		s.Defines = slices.Concat(s.Defines, params.Items())
		s.Varying = slices.Sorted(maps.Keys(params))
	})
	for i := range compiles {
		compiles[i].Target = stem
	}
	return compiles
}

// edited gives each source an edited copy of its settings.
func edited(sources []planner.Compile, edit func(*planner.Settings)) []planner.Compile {
	compiles := slices.Clone(sources)
	copies := map[*planner.Settings]*planner.Settings{}
	for i, c := range compiles {
		if copies[c.Settings] == nil {
			settings := *c.Settings
			edit(&settings)
			copies[c.Settings] = &settings
		}
		compiles[i].Settings = copies[c.Settings]
	}
	return compiles
}

// unpack writes the sources under dir, and returns the project's folder and the build folder there.
func (r *Recipe) unpack(dir string) (root, buildDir string, err error) {
	// The project lies deep enough for every "../" to stay inside dir.
	depth := 0
	for name := range r.Files {
		depth = max(depth, strings.Count(name, "../"))
	}
	root, buildDir = filepath.Join(dir, "src", strings.Repeat("_/", depth)), filepath.Join(dir, "build")
	for name, text := range r.Files {
		path := filepath.Join(root, name)
		if rest, generated := strings.CutPrefix(name, runner.Build); generated {
			path = filepath.Join(buildDir, rest)
		}
		if !strings.HasPrefix(path, dir+"/") {
			return "", "", fmt.Errorf("the recipe of %s is damaged: it names %q", r.Name, name)
		}
		if err := files.WriteAtomic(path, text, 0o600); err != nil {
			return "", "", err
		}
	}
	return root, buildDir, os.MkdirAll(root, 0o700)
}
