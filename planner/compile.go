package planner

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/manifest"
)

func (p *planner) codegen(n *node) Codegen {
	c := Codegen{
		Archs: p.archsOf(n), Opt: p.Profile.Opt, DebugInfo: p.Profile.DebugInfo,
		RDC: n.mode.rdc, DeviceLTO: n.mode.deviceLTO, HostLTO: n.mode.hostLTO, ThinLTO: n.mode.thinLTO,
		Legacy: n.mode.legacy, Compress: n.Compress,
	}
	// The old driver cannot find device code in an archive member that is host bitcode.
	if c.Legacy && c.RDC && n.Kind == manifest.Static {
		c.HostLTO = false
	}
	// Header-only code is compiled by its users.
	for _, user := range n.walk(func(dep *node) bool { return dep.Kind == manifest.Headers }) {
		c.OpenMP = c.OpenMP || user.OpenMP
	}
	return c
}

// archsOf returns those of the build's archs that a target is for.
func (p *planner) archsOf(n *node) []string {
	if n.GPUs == nil {
		return p.Archs[n.vendor]
	}
	return slices.DeleteFunc(slices.Clone(p.Archs[n.vendor]), func(arch string) bool {
		processor, _, _ := strings.Cut(arch, ":")
		return !slices.ContainsFunc(n.GPUs, func(named gpu.Target) bool { return named.Processor == processor })
	})
}

// planCompiles fills in the settings of each language that the target has sources in.
func (p *planner) planCompiles(n *node, t *Target) error {
	if len(p.archsOf(n)) == 0 {
		return n.At.Key("gpus").Errorf("add one of them to --gpus, or name other targets to build",
			"%q is for none of this build's archs, %s", n.Name, strings.Join(p.Archs[n.vendor], ", "))
	}
	common, err := p.commonSettings(n)
	if err != nil {
		return err
	}
	t.Settings = map[Language]*Settings{}
	for _, source := range t.Sources {
		language := Language(source.Language)
		if t.Settings[language] != nil {
			continue
		}
		if t.Settings[language], err = p.languageSettings(n, common, language); err != nil {
			return err
		}
	}
	return nil
}

// commonSettings are the target's own settings, then the public ones of its libraries.
func (p *planner) commonSettings(n *node) (Settings, error) {
	s := Settings{
		Codegen:        p.codegen(n),
		PIC:            n.Kind == manifest.Static || n.Kind == manifest.Shared,
		Includes:       slices.Clone(n.lists.Includes),
		SystemIncludes: []string{IncludeDir(n.vendor)},
	}
	if !p.Profile.Asserts {
		s.Defines = []string{"NDEBUG"}
	}
	visible := n.withLibraries()
	for _, library := range visible {
		s.Includes = append(s.Includes, library.lists.PublicIncludes...)
	}
	// Of two flags that conflict the later wins, so the target's own come last.
	for _, library := range slices.Backward(visible) {
		s.Defines = append(s.Defines, library.lists.PublicDefines...)
	}
	s.Defines = append(s.Defines, n.lists.Defines...)
	s.Flags = n.compileFlags()

	packages, err := p.packagesOf(visible)
	for _, found := range packages {
		found.addTo(&s)
	}
	s.Includes = firstOfEach(marked(s.Includes))
	s.SystemIncludes = firstOfEach(s.SystemIncludes)
	s.Defines = lastOfEach(marked(s.Defines))
	s.HostFlags = append(s.HostFlags, marked(n.lists.HostFlags)...)
	return s, err
}

// compileFlags are the public flags of the target's libraries, and then its own.
func (n *node) compileFlags() (flags []string) {
	for _, library := range slices.Backward(n.withLibraries()) {
		flags = append(flags, library.lists.PublicFlags...)
	}
	return append(flags, n.lists.Flags...)
}

func (p *planner) languageSettings(n *node, s Settings, language Language) (*Settings, error) {
	s.Language, s.Std = language, n.Std
	var environment, own []string
	switch language {
	case C:
		s.Std, environment, own = n.CStd, p.Flags.C, n.lists.CFlags
	case CXX:
		environment = p.Flags.CXX
	case HIP:
		environment, own = p.Flags.HIP, n.lists.GPUFlags
		s.ArchDefines, s.ArchFlags = map[string][]string{}, map[string][]string{}
		for _, arch := range s.Archs {
			only, err := n.ForArch(arch)
			if err != nil {
				return nil, err
			}
			if defines := only.Defines; len(defines) > 0 {
				s.ArchDefines[arch] = marked(defines)
			}
			if flags := only.Flags; len(flags) > 0 {
				s.ArchFlags[arch] = marked(flags)
			}
		}
	}
	s.Flags = marked(slices.Concat(p.Flags.CPP, environment, p.Profile.Flags, s.Flags, own))
	return &s, nil
}
