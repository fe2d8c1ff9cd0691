package planner

// Language is how a source is compiled.
type Language string

// The languages.
const (
	C   Language = "c"
	CXX Language = "c++"
	HIP Language = "hip"
)

// Codegen holds the settings that a compile and its link must agree on.
type Codegen struct {
	Archs     []string // canonical target IDs of this vendor
	Opt       string   // what follows -O
	DebugInfo bool
	RDC       bool
	DeviceLTO bool
	HostLTO   bool
	ThinLTO   bool
	Legacy    bool // clang's old offload driver
	OpenMP    bool
	Compress  bool
}

// Settings is how a target compiles its sources of one language. Sources share it by pointer.
type Settings struct {
	Codegen
	Language       Language
	Std            string
	PIC            bool
	Includes       []string
	SystemIncludes []string
	Defines        []string
	Varying        []string            // the names of those in which a kernel's variants differ
	Flags          []string            // as the user gave them for this language
	HostFlags      []string            // for host code alone
	ArchDefines    map[string][]string // by entry of Archs
	ArchFlags      map[string][]string
}

// Compile is one source to compile.
type Compile struct {
	*Settings
	Target string
	Source string
	// Unit differs between any two objects of a program, and is the same in every checkout.
	Unit string
}

// Link is a program, shared library or sealed archive to make.
type Link struct {
	Codegen
	Target   string
	Name     string // file name, and soname of a shared library
	Shared   bool
	LibDirs  []string
	Libs     []string // names for -l, which may turn out to be RDC archives
	RunPaths []string
	Flags    []string
	// DeviceFlags are those of the targets whose relocatable device code it links, with its own last.
	DeviceFlags []DeviceFlags
}

// DeviceFlags are a target's flags for HIP sources. With RDC, some take effect only in the device link.
type DeviceFlags struct {
	All    []string
	ByArch map[string][]string
}
