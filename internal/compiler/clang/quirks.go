package clang

import "github.com/hipbuild/hipbuild/planner"

// What differs between versions of clang, as seen on 19 and 22:
//
//	Versions   Quirk                                           Answer
//	to 21      the packager is clang-offload-packager          packagers
//	from 22    it is llvm-offload-binary                       packagers
//	19         the new driver ignores -cuid, and names static  unitFlags
//	           kernels after the source's inode and macros
//	19         the wrapper merges bitcode itself; calling lld  deviceLinkNew lets
//	           directly, or --save-temps, changes kernels      the wrapper link
//	19         the wrapper searches an archive only for an     deviceLinkNew keeps
//	           arch that some object has, and says nothing     all members then
//	19         the wrapper hands -compress to the host's       stockCompresses
//	           linker, which fails
//	to 20      entries lie in hip_offloading_entries           entrySections
//	from 21    they lie in llvm_offload_entries                entrySections
//	all        --override-image drops xnack and sramecc from   registration swaps
//	           the bundle's IDs                                the bundle instead
//	all        -x ir ignores -ffp-contract=fast                backEnd keeps it whole

const linkerWrapper = "clang-linker-wrapper"

var (
	packagers     = []string{"clang-offload-packager", "llvm-offload-binary"}
	entrySections = []string{"hip_offloading_entries", "llvm_offload_entries"}
)

// unitFlags pin the ID that keeps one source's static symbols from another's.
func unitFlags(id string) []string { return append(mayGoUnused("-cuid="+id), "-Xclang", "-cuid="+id) }

// mayGoUnused spares a flag of ours the driver's warning, which -Werror would make fatal.
func mayGoUnused(flag string) []string {
	return []string{"--start-no-unused-arguments", flag, "--end-no-unused-arguments"}
}

// stockCompresses reports whether the driver itself can compress in this link.
func (d *Driver) stockCompresses(c planner.Codegen) bool {
	return d.tc.Major >= 20 || !c.RDC || c.Legacy
}

// wrapperTools are the programs that the linker wrapper starts.
func (d *Driver) wrapperTools() (tools []string) {
	for _, name := range []string{"clang", "ld.lld", "clang-offload-bundler", "llvm-link", "llvm-spirv", "amd-llvm-spirv"} {
		if d.r.Files().Exists(d.tool(name)) {
			tools = append(tools, d.tool(name))
		}
	}
	return tools
}
