package manifest

import "errors"

var errPending = errors.New("manifest: the loader is not written yet")

// Options are the settings that a manifest is read with.
type Options struct {
	Set       []string                         // each K=V, as given to --option
	LookupEnv func(name string) (string, bool) // nil means os.LookupEnv
}

// Find returns the path of the manifest in dir or the nearest folder above it.
func Find(dir string) (string, error) { return "", errPending }

// Load reads and checks a manifest.
func Load(path string, opts Options) (*Project, error) { return nil, errPending }

type profileTable struct{}

// Profile returns the named profile; "" means release.
func (p *Project) Profile(name string) (Profile, error) { return Profile{}, errPending }

// For returns the target's lists with its `when` tables for that vendor and for the options applied.
func (t *Target) For(vendor string) (Lists, error) { return Lists{}, errPending }

// ForArch returns what the `when.<arch>` tables add to the device pass of one target ID.
func (t *Target) ForArch(arch string) (ArchSettings, error) { return ArchSettings{}, errPending }

// Source is a file to compile.
type Source struct {
	Path     string
	Language string // "c", "c++" or "hip"
}

// Sources expands a target's patterns for a vendor, sorted, without entering buildDir.
// The outputs of generators match whether or not they exist yet.
func (p *Project) Sources(t *Target, vendor, buildDir string) ([]Source, error) {
	return nil, errPending
}

// Inputs expands a generator's input patterns likewise.
func (p *Project) Inputs(g *Generator, buildDir string) ([]string, error) { return nil, errPending }

// Place is a position in a manifest: t.At.Key("libs").Item("m").
type Place struct{}

// Key narrows a place to a key below it.
func (p Place) Key(path ...string) Place { return p }

// Item narrows a place to the item of a list that has this value.
func (p Place) Item(value string) Place { return p }

// Errorf makes an error that shows the place; hint goes beside the caret and may be empty.
func (p Place) Errorf(hint, format string, args ...any) error { return errPending }
