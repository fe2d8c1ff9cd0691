package bazel

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/planner"
)

// addObjects adds a rule for each language of the target, and returns their labels.
func (e *exporter) addObjects(t *planner.Target) (labels []string) {
	for _, language := range []planner.Language{planner.HIP, planner.CXX, planner.C} {
		var sources, srcs []string
		for _, source := range t.Sources {
			if planner.Language(source.Language) == language {
				sources = append(sources, e.projectPath(source.Path))
				srcs = append(srcs, e.label(sources[len(sources)-1]))
			}
		}
		if sources == nil {
			continue
		}
		settings, attrs := *t.Settings[language], attributes{"srcs": srcs}
		// The old driver's RDC objects are of a form that only it assembles.
		isSplit := language == planner.HIP && (t.Vendor == gpu.NVIDIA || !settings.Legacy || !settings.RDC)
		var perArch command
		if isSplit {
			attrs["archs"], perArch = e.archFlags(t.Vendor, &settings)
			attrs["rdc"] = settings.RDC
			settings.ArchDefines, settings.ArchFlags = nil, nil
		}
		c := e.compileCommand(t, &settings)
		if isSplit {
			c.words = withoutArchs(c.words)
		}
		c.files, c.folders = append(c.files, perArch.files...), append(c.folders, perArch.folders...)
		attrs["command"], attrs["hdrs"] = c.words, e.headers(t, sources, c)
		labels = append(labels, e.addRule("hip_objects", t, strings.Replace(string(language), "++", "xx", 1), attrs))
	}
	return labels
}

func withoutArchs(words []string) []string {
	return cmdline.GCC.Parse(words).Without(cmdline.Arch).Words()
}

// archFlags returns what each arch's action adds to the command, and the files that those flags name.
func (e *exporter) archFlags(vendor gpu.Vendor, s *planner.Settings) (byArch map[string][]string, all command) {
	byArch = map[string][]string{}
	for _, arch := range s.Archs {
		pass, flags := arch, []string{"--offload-arch=" + arch}
		if vendor == gpu.NVIDIA { // sm_80 and compute_80 share a pass
			pass, flags = "compute_"+arch[strings.IndexByte(arch, '_')+1:], nil
		}
		for _, macro := range s.ArchDefines[arch] {
			flags = append(flags, "-D"+macro)
		}
		c := e.relocate(vendor, append(flags, s.ArchFlags[arch]...))
		byArch[pass] = append(byArch[pass], c.words...)
		all.files, all.folders = append(all.files, c.files...), append(all.folders, c.folders...)
	}
	return byArch, all
}

// compileCommand is the driver's command for any source with these settings.
func (e *exporter) compileCommand(t *planner.Target, s *planner.Settings) command {
	const source = "hipbuild-source" // a mark would be escaped
	spell := func(unit string) []string {
		return e.drivers[t.Vendor].Command(planner.Compile{Settings: s, Target: t.Name, Source: source, Unit: unit}, outputMark)
	}
	// Drivers hash the unit, so its flags are found as those that change with it.
	words, other := spell("a"), spell("b")
	for i, word := range words {
		if word != other[i] {
			word = word[:strings.LastIndexByte(word, '=')+1] + unitMark
		}
		words[i] = strings.ReplaceAll(word, source, sourceMark)
	}
	c := e.relocate(t.Vendor, words)
	c.forced = includes.Forced(words)
	if e.generatesInProject {
		// A generated file lies in another tree than the sources beside which it is named.
		for _, dir := range e.sourceFolders(t) {
			c.words = append(c.words, e.quoteFolder(t.Vendor, s, e.name(dir))...)
			c.words = append(c.words, e.quoteFolder(t.Vendor, s, binMark+"/"+e.name(dir))...)
		}
	}
	return c
}

func (*exporter) quoteFolder(vendor gpu.Vendor, s *planner.Settings, dir string) []string {
	if vendor == gpu.NVIDIA && s.Language == planner.HIP {
		return []string{"-Xcompiler", `"-iquote` + dir + `"`}
	}
	return []string{"-iquote" + dir}
}

var nvccOutputMode = lazyregexp.New(`^-d?c$`)

// addCodeObject exports the file that `output` names, with each parameter's default.
func (e *exporter) addCodeObject(t *planner.Target) bool {
	if t.Output == "" || len(t.Sources) != 1 || t.Settings[planner.HIP] == nil || t.Settings[planner.HIP].RDC {
		e.warn("%s is left out: a code object is exported only with `output`, one GPU source and no rdc", t.Name)
		return false
	}
	settings, source := *t.Settings[planner.HIP], e.projectPath(t.Sources[0].Path)
	if t.Vendor == gpu.NVIDIA && len(settings.ArchDefines) > 0 {
		e.warn("%s is left out for NVIDIA: nvcc makes a code object in one command, which cannot take device-defines", t.Name)
		return false
	}
	settings.Defines = slices.Clone(settings.Defines)
	for _, param := range t.Params {
		settings.Defines = append(settings.Defines, param.Name+"="+param.Values[0])
	}
	c := e.compileCommand(t, &settings)
	if t.Vendor == gpu.AMD {
		c.words = append(c.words, "--cuda-device-only")
	} else {
		c.words[slices.IndexFunc(c.words, nvccOutputMode.MatchString)] = "-fatbin"
	}
	e.addRule("hip_code_object", t, "", attributes{
		"src": e.label(source), "hdrs": e.headers(t, []string{source}, c), "command": c.words, "out": e.name(t.Output),
	})
	return true
}
