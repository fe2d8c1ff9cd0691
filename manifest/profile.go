package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

const defaultProfile = "release"

var optLevel = lazyregexp.New(`^([0-3szg]|fast)$`)

func builtInProfiles() map[string]Profile {
	return map[string]Profile{
		"release": {Name: "release", Opt: "3", CMakeBuildType: "Release"},
		"debug":   {Name: "debug", Opt: "0", DebugInfo: true, Asserts: true, CMakeBuildType: "Debug"},
	}
}

// Profiles lists the names of the profiles, sorted.
func (p *Project) Profiles() []string { return slices.Sorted(maps.Keys(p.profiles)) }

// Profile returns the named profile; "" means release.
func (p *Project) Profile(name string) (Profile, error) {
	d, ok := p.profiles[cmp.Or(name, defaultProfile)]
	if !ok {
		return Profile{}, diag.Usagef("unknown profile %q; %s", name, suggest(name, p.Profiles()))
	}
	return d.value, d.err
}

func (r *reader) readProfiles(table *tomldoc.Node) map[string]deferred[Profile] {
	done := map[string]deferred[Profile]{}
	for name, profile := range builtInProfiles() {
		if table.Field(name) == nil {
			done[name] = deferred[Profile]{value: profile}
		}
	}
	var read func(name string, heirs []string) deferred[Profile]
	read = func(name string, heirs []string) deferred[Profile] {
		if d, ok := done[name]; ok {
			return d
		}
		n, heirs := table.Field(name), append(heirs, name)
		inherits := n.Field("inherits")
		builtIn, isBuiltIn := builtInProfiles()[name]
		base := deferred[Profile]{value: builtIn}
		parent := cmp.Or(r.text(inherits), defaultProfile)
		_, isKnown := done[parent]
		switch {
		case isBuiltIn && inherits == nil:
		case slices.Contains(heirs, parent):
			r.fail(cmp.Or(inherits, n), "remove one of these links", "profiles inherit in a cycle: %s", cycle(heirs, parent))
		case len(heirs) > tomldoc.MaxDepth:
			r.fail(n, "", "profiles inherit deeper than the limit of %d levels", tomldoc.MaxDepth)
		case !isKnown && table.Field(parent) == nil:
			r.fail(inherits, suggest(parent, unique(append(fieldNames(table), "release", "debug"))), "unknown profile %q", parent)
		default:
			base = read(parent, heirs)
		}
		d := lazily(r, func() Profile { return r.readProfile(n, base.value) })
		d.err = cmp.Or(base.err, d.err)
		done[name] = d
		return d
	}
	for _, n := range table.Ordered() {
		read(n.Name, nil)
	}
	return done
}

func (r *reader) readProfile(n *tomldoc.Node, p Profile) Profile {
	if p.Name = r.name(n, "a profile"); p.Name == "cmake" {
		r.failAtKey(n, "choose another name", "build/cmake holds CMake's build trees, so it cannot be a profile's folder")
	}
	if opt := n.Field("opt"); opt != nil {
		p.Opt = r.matching(opt, strings.TrimLeft(r.text(opt), "-O"), optLevel, "choose from 0, 1, 2, 3, s, z, g, fast")
	}
	if debugInfo := n.Field("debug-info"); debugInfo != nil {
		p.DebugInfo = r.boolean(debugInfo)
	}
	if asserts := n.Field("asserts"); asserts != nil {
		p.Asserts = r.boolean(asserts)
	}
	p.Flags = slices.Concat(p.Flags, r.list(n.Field("flags"), buildPlaceholder))
	if buildType := n.Field("cmake-build-type"); buildType != nil {
		p.CMakeBuildType = r.matching(buildType, r.text(buildType), identifier, `write one such as "RelWithDebInfo"`)
	}
	return p
}

// cycle shows the end of a path that leads back to one of its steps.
func cycle(path []string, again string) string {
	return strings.Join(path[slices.Index(path, again):], " -> ") + " -> " + again
}
