// Package nvcc builds HIP code for NVIDIA GPUs. It has two layers. Driver turns
// settings into the nvcc command line that a person would type. Splitter asks
// `nvcc --dryrun` what such a line would run, and runs each step as an action:
//
//	host preprocess ─► cudafe++ ──────────────────────────────┐
//	                      │ module ID                         ▼
//	per arch: preprocess ─► cicc ─► ptxas ─► fatbinary ─► host compile
//
//	per arch: nvlink ─► fatbinary ─► stub compile ─► host link
//
// # What keeps keys apart
//
// Only the steps of the host compiler read the project, each with its own list of
// headers. The rest key on content. An added arch changes __CUDA_ARCH_LIST__, so
// every pass is preprocessed again, and stops there unless the code reads the list
// (CUB and Thrust do, in their names). nvcc puts archs in the names of temporary
// files; they are taken out. cicc.go tells when cicc is spared after an edit, and
// deviceinput.go how nvlink is. snapshot.go and embed.go shorten what is left.
//
// # What keeps bytes the same
//
// nvcc hashes the source's absolute path and a process ID into private symbols.
// The path is made relative and a seed is given; sanitize.go has one more case. Device code with -G or -lineinfo
// holds the absolute folder, which cicc cannot be told to map: those compiles are
// keyed by folder. The debug-info setting gives -g, which is for host code alone.
//
// # What nvcc cannot do
//
//   - Host LTO covers C and C++ sources, not the host half of GPU sources: nvlink
//     sees no device code in such objects, and their assembly labels collide.
//   - A device link drops PTX. Each object keeps its own, for the newest arch, and
//     the GPU's driver links those at load. That code has had no LTO.
//   - A device link takes every archive member that has device code, used or not,
//     and only warns if one lacks the arch. In a manifest that is an error, before the link.
//   - It has no flags for one arch. Defines are added to that arch's preprocessing;
//     under stock they come from a header that tests __CUDA_ARCH__.
//
// # When a command is not split
//
// A *cmdline.CannotSplitError says why. Driver then runs nvcc whole, uncached, and says why.
// Differences between CUDA releases are in quirks.go. 12.9 and 13.0 are tested.
package nvcc
