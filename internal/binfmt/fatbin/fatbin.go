// Package fatbin reads the device code in programs, libraries, archives and
// objects: clang's offload bundles and offload binaries, and NVIDIA's fat binaries.
//
// Every number in a file is checked before it is used, so a corrupt file costs
// an error and no more memory than its data could fill. The low-level readers
// return slices of their input; Read and Open keep no reference to it.
package fatbin

// Format is the kind of code in an image. The values appear in JSON output.
type Format string

// The formats.
const (
	CodeObject Format = "code-object" // AMD machine code
	Bitcode    Format = "bitcode"
	SPIRV      Format = "spir-v"
	Cubin      Format = "cubin" // NVIDIA machine code
	PTX        Format = "ptx"
	LTOIR      Format = "lto-ir" // input of NVIDIA's link-time optimiser
	Unknown    Format = "unknown"
)

// Container is the wrapping around a module's images. The values appear in JSON output.
type Container string

// The containers.
const (
	OffloadBundle Container = "offload-bundle"
	OffloadBinary Container = "offload-binary"
	NVIDIAFatbin  Container = "nvidia-fatbin"
	Kpack         Container = "kpack" // ROCm's archives beside a library
	Bare          Container = "bare"  // the file is the image
)

// File is the device code of one file.
type File struct {
	// Kind is "program", "shared library", "object", "archive", "debug information" or "device code".
	Kind    string   `json:"kind"`
	Modules []Module `json:"modules"`
	// Registered lists kernels that a linked file's host code hands to the
	// runtime and so expects code for. It errs on the side of leaving one out.
	Registered []Registration `json:"-"`
	// Kpack is set where the modules' images lie in other files.
	Kpack *KpackRef `json:"kpack,omitempty"`

	reading
}

// Linked reports whether the dynamic loader takes the file.
func (f *File) Linked() bool { return f.Kind == "program" || f.Kind == "shared library" }

// Registration is a kernel that host code names. An empty name stands for
// kernels that the host can launch, and of which no other trace is left.
type Registration struct{ Vendor, Name string }

// Module is a set of images of which a runtime or a device link picks one per
// GPU. Without RDC there is one per source.
type Module struct {
	Member      string    `json:"member,omitempty"` // of an archive
	Vendor      string    `json:"vendor"`           // "amd" or "nvidia"
	Container   Container `json:"container"`
	Version     int       `json:"version,omitempty"`
	Compression string    `json:"compression,omitempty"`
	Size        int       `json:"size"` // bytes in the file
	// Relocatable code is input for a device link.
	Relocatable bool `json:"relocatable,omitempty"`
	// DeviceLinked marks NVIDIA's result of one. Where it has no image for a GPU,
	// the driver links the file's relocatable modules anew.
	DeviceLinked bool    `json:"device_linked,omitempty"`
	Images       []Image `json:"images"`
}

// Image is the code for one target.
type Image struct {
	// Target is as the container has it: "gfx90a:xnack-", "sm_90a", "compute_80", "lto_80".
	Target string `json:"target"`
	// BuiltFor is what the code says of itself, where that differs.
	BuiltFor    string `json:"built_for,omitempty"`
	Format      Format `json:"format"`
	Version     string `json:"version,omitempty"` // of the format
	Compression string `json:"compression,omitempty"`
	Size        int    `json:"size"` // bytes when expanded
	// Opaque code cannot be read here, so that its kernels are not known.
	Opaque  bool     `json:"opaque,omitempty"`
	Kernels []Kernel `json:"kernels"`
	// HasVariables is known for NVIDIA's formats.
	HasVariables bool `json:"-"`
}

// Kernel is an entry point.
type Kernel struct {
	Name      string     `json:"name"`                // mangled
	Size      int        `json:"size,omitempty"`      // bytes of machine code, without the functions that it calls
	Resources *Resources `json:"resources,omitempty"` // of AMD machine code
}

// Resources is what a kernel takes of a compute unit.
type Resources struct {
	VGPRs        uint64 `json:"vgprs"`
	AGPRs        uint64 `json:"agprs"`
	SGPRs        uint64 `json:"sgprs"`
	LDSBytes     uint64 `json:"lds_bytes"`
	ScratchBytes uint64 `json:"scratch_bytes"`
	VGPRSpills   uint64 `json:"vgpr_spills"`
	SGPRSpills   uint64 `json:"sgpr_spills"`
	WaveSize     uint64 `json:"wave_size"`
}
