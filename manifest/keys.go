package manifest

import (
	"slices"
	"strings"
)

// formatVersion is the newest value of the `format` key that this package reads.
const formatVersion = 1

// shape is what a key holds.
type shape int

const (
	text     shape = iota
	number         // a positive integer
	scalar         // text or a number
	boolean        // or "${option:K}"
	choice         // one of key.choices
	filePath       // a string in which backslashes separate folders
	paths          // a list of those
	names          // a list; one string is split at commas, semicolons and spaces
	gpus           // the same, but for the spaces in product names
	defines        // a list of NAME or NAME=VALUE
	flags          // a list; one string, or one variable, is split as a shell would
	command        // the same, but an item may be any text
	values         // a list of scalars
	option         // a default, or a table with key.fields
	table          // with key.fields, and key.each for any other name
)

// key is one entry of the manifest's grammar. The loader, the JSON Schema and
// the test of the manual are all driven by it.
type key struct {
	name     string
	shape    shape
	doc      string
	choices  []string // "true" and "false" stand for the booleans
	required bool
	fields   []*key
	each     *key
}

func (k *key) field(name string) *key {
	name = canonicalKey(name)
	if i := slices.IndexFunc(k.fields, func(f *key) bool { return f.name == name }); i >= 0 {
		return k.fields[i]
	}
	return nil
}

func (k *key) fieldNames() []string {
	var names []string
	for _, f := range k.fields {
		names = append(names, f.name)
	}
	return names
}

func canonicalKey(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// isPath reports whether the key at this path below k holds paths.
func (k *key) isPath(path []string) bool {
	for _, name := range path {
		next := k.field(name)
		if next == nil {
			next = k.each
		}
		if k = next; k == nil {
			return false
		}
	}
	return k.shape == filePath || k.shape == paths
}

func leaf(name string, s shape, doc string) *key { return &key{name: name, shape: s, doc: doc} }

func oneOf(name, doc string, choices ...string) *key {
	return &key{name: name, shape: choice, doc: doc, choices: choices}
}

func group(name, doc string, fields ...*key) *key {
	return &key{name: name, shape: table, doc: doc, fields: fields}
}

func named(name, doc string, each *key) *key {
	return &key{name: name, shape: table, doc: doc, each: each}
}

func required(k *key) *key {
	k.required = true
	return k
}

// when makes the `when` key of a table. Its tables may hold a `when` of their own.
func when(forAll, forArch []*key) *key {
	w := group("when", "Settings that apply for one vendor, one arch, or while an option is true.")
	body := slices.Concat(forAll, []*key{w})
	w.fields = []*key{
		group("amd", "For AMD GPUs.", body...),
		group("nvidia", "For NVIDIA GPUs.", body...),
		named("option", "By the name of a boolean option.", group("", "While this option is true.", body...)),
	}
	w.each = group("", "For this arch or target ID.", forArch...)
	return w
}

func grammar() *key {
	compiler := leaf("compiler", filePath, "The compiler, or a wrapper around it.")
	hostCompiler := leaf("host-compiler", filePath, "The compiler for host sources.")
	return group("", "A hipbuild project.",
		leaf("format", number, "The version of the manifest format. The default is 1."),
		group("project", "Settings of the whole project.",
			leaf("name", text, "The project's name, which is also its CMake package's."),
			leaf("version", text, "The version of the installed CMake package, such as 1.2.0."),
			leaf("gpus", gpus, "Products, archs, target IDs, [device] names, native or cluster."),
			leaf("std", scalar, "The C++ standard. The default is c++17."),
			leaf("c-std", scalar, "The C standard.")),
		named("target", "What to build, by name.", targetGrammar()),
		named("generate", "Commands that make sources or headers, by name.", group("", "A command that makes files.",
			required(leaf("command", command, "The program and its arguments. It runs in the manifest's folder.")),
			leaf("inputs", paths, "Patterns of the files that it reads."),
			required(leaf("outputs", paths, "The files that it writes.")),
			leaf("deps", names, "Generators and executables to build first."),
			leaf("always", boolean, "Run it in every build."))),
		named("options", "Options that --option K=V can set, with their defaults.", &key{shape: option, doc: "A default, or a table.", fields: []*key{
			required(leaf("default", option, "The value unless one is given.")),
			leaf("choices", values, "The values allowed."),
		}}),
		named("profile", "Sets of optimisation settings, by name.", group("", "A profile.",
			leaf("inherits", text, "The profile to start from. The default is release."),
			leaf("opt", scalar, "What follows -O: 0, 1, 2, 3, s, z, g or fast."),
			leaf("debug-info", boolean, "Compile with -g."),
			leaf("asserts", boolean, "Leave NDEBUG undefined."),
			leaf("flags", flags, "Flags for every source, after the inherited ones."),
			leaf("cmake-build-type", text, "CMAKE_BUILD_TYPE for this profile."))),
		named("device", "GPUs that need not be on this machine, by name.", group("", "A GPU.",
			required(leaf("arch", text, "Its arch or target ID.")),
			leaf("compute-units", number, "Its compute units or multiprocessors."),
			leaf("chiplets", number, "Its compute dies."),
			leaf("wave-size", number, "Its threads per wave."),
			leaf("shared-bytes", number, "The shared memory that a block can declare."))),
		group("toolchain", "Overrides for the discovery of compilers.",
			group("amd", "For AMD GPUs.", compiler, hostCompiler,
				leaf("rocm", filePath, "The ROCm folder."),
				leaf("device-libs", filePath, "The folder of the device libraries' bitcode.")),
			group("nvidia", "For NVIDIA GPUs.", compiler, hostCompiler)),
		group("cache", "Where results are kept.",
			leaf("dir", filePath, "The local cache's folder."),
			leaf("max-size", scalar, "Its size limit, such as 20G."),
			leaf("remote", filePath, "A shared folder, or an http, https or s3 URL."),
			leaf("remote-read-only", boolean, "Never write to the remote cache."),
			leaf("remote-trusted-keys", names, "Public keys. Only remote results that one of them signed are used.")),
		group("slurm", "The allocation that build --slurm asks for.",
			leaf("partition", text, "Its partition."),
			leaf("account", text, "The account to charge."),
			leaf("nodes", number, "Its number of nodes."),
			leaf("time", scalar, "Its time limit, in Slurm's format."),
			leaf("args", flags, "Further arguments for the allocation.")),
		cmakeGrammar())
}

func ltoKey() *key {
	return oneOf("lto", "Link-time optimisation: true for host and device, or one of them.", "true", "false", "device", "host")
}

func cmakeGrammar() *key {
	options := []*key{leaf("options", flags, "Cache variables, as -DNAME=VALUE. ${archs} is the vendor's list of archs.")}
	return group("cmake", "Stands in for targets: the project keeps its CMakeLists.txt.",
		leaf("source", filePath, "The folder of the top CMakeLists.txt. The default is the manifest's."),
		options[0],
		leaf("rdc", boolean, "Relocatable device code in every target."),
		ltoKey(),
		oneOf("cxx", "Whether C++ sources go to the HIP compiler or to the host's.", "hip", "host"),
		when(options, options))
}

func targetGrammar() *key {
	device := []*key{
		leaf("device-defines", defines, "Macros for device passes alone."),
		leaf("device-flags", flags, "Flags for device passes alone. AMD only."),
	}
	lists := append([]*key{
		leaf("sources", paths, "Files and patterns to compile."),
		leaf("exclude", paths, "Files, folders and patterns to leave out of sources."),
		leaf("deps", names, "Targets and generators that this one needs."),
		leaf("includes", paths, "Folders to search for headers."),
		leaf("public-includes", paths, "The same, for dependents too."),
		leaf("defines", defines, "Macros, as NAME or NAME=VALUE."),
		leaf("public-defines", defines, "The same, for dependents too."),
		leaf("flags", flags, "Flags for every source."),
		leaf("public-flags", flags, "The same, for dependents too."),
		leaf("gpu-flags", flags, "Flags for GPU sources."),
		leaf("host-flags", flags, "Flags for host code in any source."),
		leaf("c-flags", flags, "Flags for C sources."),
		leaf("link-flags", flags, "Flags for the link."),
		leaf("libs", paths, "Prebuilt libraries, by name or path."),
		leaf("lib-dirs", paths, "Folders to search for libraries."),
		leaf("packages", names, "pkg-config packages."),
		leaf("test-args", command, "Arguments for the program under hipbuild test."),
	}, device...)
	return group("", "A program, a library or a code object.", append([]*key{
		required(oneOf("kind", "What the target makes.", "executable", "static", "shared", "headers", "code-object")),
		leaf("vendors", names, "The vendors to build it for: amd, nvidia. The default is all."),
		leaf("gpus", names, "Those of the project's GPUs to build it for. The default is all."),
		leaf("output", filePath, "Its path below build/<profile>/<vendor>/."),
		oneOf("language", "hip makes its C++ sources GPU sources.", "hip", "c++"),
		leaf("std", scalar, "The C++ standard, if not the project's."),
		leaf("c-std", scalar, "The C standard, if not the project's."),
		leaf("rdc", boolean, "Relocatable device code. It reaches every target that links this archive."),
		ltoKey(),
		oneOf("lto-mode", "The kind of link-time optimisation.", "full", "thin"),
		oneOf("offload-driver", "legacy links prebuilt RDC libraries of clang's old driver.", "new", "legacy"),
		leaf("sealed", boolean, "Device-link this archive now, so that any linker can use it."),
		leaf("openmp", boolean, "OpenMP in host code."),
		leaf("compress", boolean, "Compress the device code."),
		leaf("test", boolean, "Run this program under hipbuild test."),
		named("params", "A code object's macros, with the values to try.", leaf("", values, "The first value is the default.")),
		leaf("kernels", names, "The kernels that every variant of a code object must hold."),
		leaf("benchmark", command, "The command that times one variant of a code object."),
		leaf("tuning-file", filePath, "Where hipbuild tune records its winners."),
		when(lists, device),
	}, lists...)...)
}
