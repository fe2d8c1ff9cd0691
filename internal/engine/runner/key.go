package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/logic"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
)

// steeringVariables change what a compiler or linker makes without showing in its command.
var steeringVariables = []string{
	"SOURCE_DATE_EPOCH", "COMPRESSED_BUNDLE_FORMAT_VERSION", "OFFLOAD_BUNDLER_COMPRESS", "OFFLOAD_BUNDLER_COMPRESSION_LEVEL",
	"OFFLOAD_BUNDLER_IGNORE_ENV_VAR", "CCC_OVERRIDE_OPTIONS",
	"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "GCC_COMPARE_DEBUG",
	"LD_RUN_PATH", "LDEMULATION", "GNUTARGET", "LLD_VERSION", disableVariable,
}

// part is one named ingredient of a key. The same parts are hashed and
// compared for --explain, so an explanation cannot drift from the key.
type part struct{ kind, name, value string }

const (
	partCommand     = "argument"
	partTool        = "tool"
	partVariable    = "variable"
	partEnvironment = "environment"
	partInput       = "input"
	partFile        = "file"
	partSetting     = "setting"
	partOutput      = "output"
	partSelf        = "hipbuild"
)

// keyParts is all that is known of an action before it runs.
type keyParts []part

func (b *keyParts) add(kind, name, value string) { *b = append(*b, part{kind, name, value}) }

func (b keyParts) encode() []byte {
	fields := make([]string, 0, 3*len(b))
	for _, p := range b {
		fields = append(fields, p.kind, p.name, p.value)
	}
	return files.EncodeFields(fields)
}

func decodeParts(data []byte) (b keyParts) {
	for fields := files.DecodeFields(data); len(fields) >= 3; fields = fields[3:] {
		b.add(fields[0], fields[1], fields[2])
	}
	return b
}

func (b keyParts) key() cache.Key { return keyOf(string(b.encode())) }

func keyOf(fields ...string) cache.Key {
	return cache.Key(cache.Sum(files.EncodeFields(append([]string{"hipbuild action", logic.Version()}, fields...))))
}

// Identify hashes a program ahead of the first action that runs it, which reports any error.
func (r *Runner) Identify(program string) { _, _ = r.toolOf(program) }

func (r *Runner) toolOf(program string) (tool, error) {
	return r.tools.get(program, func() (tool, error) { return r.identify(program) })
}

// partsOf also returns the files that went into it, for a group to depend on.
func (r *Runner) partsOf(a *Action) (keyParts, []Set, error) {
	var b keyParts
	programs := a.Tools
	for _, command := range a.Commands {
		for _, arg := range command {
			b.add(partCommand, arg, "")
		}
		b.add(partCommand, "", "end")
		programs = append(programs[:len(programs):len(programs)], command[0])
	}
	// One in the private folder is an input, and keyed as one.
	programs = slices.DeleteFunc(slices.Clone(programs), func(program string) bool { return strings.HasPrefix(program, Work) })
	var hashing sync.WaitGroup
	for _, program := range programs {
		if _, begun := r.tools.getters.Load(program); !begun {
			hashing.Go(func() { r.Identify(program) })
		}
	}
	hashing.Wait()
	var consulted []Set
	for _, program := range programs {
		t, err := r.toolOf(program)
		if err != nil {
			return nil, nil, err
		}
		b = append(b, t.parts...)
		consulted = append(consulted, t.set)
	}
	for _, folder := range r.SpelledFolders(slices.Concat(a.Commands...)) {
		b.add(partSetting, folder, "")
	}
	if len(a.Commands) > 0 {
		r.addVariables(&b, steeringVariables)
	}
	for _, variable := range a.Env {
		if name, _, _ := strings.Cut(variable, "="); name != "PATH" && name != "TMPDIR" {
			b.add(partVariable, name, cache.Sum([]byte(variable)).String())
		}
	}
	if a.ReadsEnvironment {
		b.add(partEnvironment, "", r.view.EnvironmentDigest())
	}
	b.add(partSelf, "", logic.Version()) // as in every key; here for --explain
	if a.Dir != "" {
		b.add(partSetting, "in "+a.Dir, "")
	}
	for _, salt := range a.Salt {
		b.add(partSetting, salt, "")
	}
	b.add(partSetting, fmt.Sprintf("in project: %t, streams: %q %q", a.InProject, a.Stdout, a.Stderr), "")
	for _, input := range a.Inputs {
		b.add(partInput, input.Name, input.File.Digest.String())
	}
	for _, path := range a.Reads {
		digest, err := r.view.Digest(r.Abs(path))
		if err != nil && !r.options.DryRun { // in a dry run it may be waiting to be generated
			return nil, nil, err
		}
		b.add(partFile, path, digest.String())
	}
	for _, output := range a.Outputs {
		b.add(partOutput, output, "")
	}
	return b, append(consulted, Set{Read: a.Reads}), nil
}

func (r *Runner) addVariables(b *keyParts, names []string) {
	for _, name := range names {
		if value, set := r.view.LookupEnv(name); set {
			if strings.HasSuffix(name, "PATH") && name != "PATH" {
				value += strings.Join(r.SpelledFolders(filepath.SplitList(value)), "")
			}
			b.add(partVariable, name, cache.Sum([]byte(value)).String())
		}
	}
}

// SpelledFolders is salt for a command that reaches into the project's or the
// build's folder by an absolute path. What it reads there is recorded relative
// to that folder, and the same command typed in a copy still reads the original.
func (r *Runner) SpelledFolders(args []string) (salt []string) {
	for _, folder := range []string{r.options.Root, r.options.BuildDir} {
		inside := folder + "/"
		if folder != "" && slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, inside) || strings.HasSuffix(arg, folder) }) {
			salt = append(salt, "inside "+folder)
		}
	}
	return salt
}

// tool is a program with the shared libraries that it loads: most of clang is in those.
type tool struct {
	path  string
	parts keyParts
	set   Set
}

func (r *Runner) identify(program string) (tool, error) {
	path, found := r.Abs(program), true
	if !strings.Contains(program, "/") {
		path, found = r.view.LookPath(program)
	}
	if r.options.DryRun && !r.view.Exists(path) {
		return tool{}, nil
	}
	if !found || !r.view.Exists(path) {
		return tool{}, fmt.Errorf("cannot find the program %s", r.marks.Replace(program))
	}
	set, err := files.Remember(r.view, []string{"shared libraries", path}, func(v *files.View) (Set, error) {
		return sharedLibraries(v, path)
	})
	if err != nil {
		return tool{}, err
	}
	t := tool{path: path, set: set}
	for i, file := range set.Read {
		digest, err := r.view.Digest(file)
		if err != nil {
			return tool{}, err
		}
		t.parts.add(partTool, filepath.Base(file), digest.String())
		t.set.Read[i] = r.Portable(file)
	}
	return t, nil
}

func sharedLibraries(v *files.View, program string) (Set, error) {
	set := Set{Read: []string{program}}
	libraries, err := sharedlibs.Needed(program, sharedlibs.Env{Getenv: v.Getenv, Exists: func(path string) bool {
		set.Searched = append(set.Searched, path)
		return v.Exists(path)
	}})
	if err != nil {
		return Set{}, err
	}
	for _, library := range libraries {
		if library.Path != "" {
			set.Read = append(set.Read, library.Path)
		}
	}
	for _, path := range set.Read {
		if _, err := v.Digest(path); err != nil {
			return Set{}, err
		}
	}
	return set, nil
}
