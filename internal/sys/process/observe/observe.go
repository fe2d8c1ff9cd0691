// Package observe records the paths that a command and all its children use.
//
// A seccomp filter stops them at the system calls that take a path, and at no
// others, and ptrace reads the path. That needs no privilege, sees static
// programs too, and works from Linux 4.8 on.
package observe

import "cmp"

// Detail is how much is observed. Each call that is costs a command some 20 microseconds.
type Detail uint8

// The levels of detail.
const (
	Nothing Detail = iota
	// WithoutHeaders is WithoutLinks less the opens of GCC's preprocessor, which it tells by their flags.
	WithoutHeaders
	// WithoutLinks does not see links being resolved, which GCC does for each step of each place where it tries a header.
	WithoutLinks
	Everything
)

// Use is a set of things that were done with a path.
type Use uint8

// The uses.
const (
	Searched  Use = 1 << iota // asked whether it exists
	Inspected                 // asked for its size and times
	Read                      // opened or executed
	Listed
	Resolved // asked where it leads, as a symbolic link
	Written  // created, replaced or removed
)

// Access is what a command did with one path. After a write it sees its own
// work there, so later uses do not count.
type Access struct {
	Path string // absolute, or relative to the command's folder; not cleaned
	Use  Use

	// What was there at the first use, behind any links. Mode is 0 for nothing.
	Mode   uint32
	Inode  uint64
	Target string   // if Resolved
	Names  []string // if Listed; sorted
}

// Report is what was seen of a command. It leaves out the command's TMPDIR.
type Report struct {
	Accesses []Access
	// Incomplete says why the command may depend on more.
	Incomplete string
	// Hindered is set if the command tried what does not work under observation,
	// so that a failure may not be its own.
	Hindered bool
	// RanScript is set if a script was executed, which may have read any variable that it names.
	RanScript bool
}

// Why a report is incomplete.
const (
	Forbidden  = "commands cannot be observed here (ptrace or seccomp is not permitted)"
	Connects   = "a command talks to a daemon or the network"
	Lingers    = "a command leaves a process running"
	Privileged = "a command needs privileges or a debugger"
	Opaque     = "a command reaches files in a way that cannot be observed"
	Hardware   = "a command asks about this machine's devices"
)

// Add appends what was seen of a later command.
func (r *Report) Add(later Report) {
	r.Accesses = append(r.Accesses, later.Accesses...)
	r.Incomplete, r.Hindered = cmp.Or(r.Incomplete, later.Incomplete), r.Hindered || later.Hindered
	r.RanScript = r.RanScript || later.RanScript
}

// NoPythonCaches is a variable for observed commands. Python would else read compiled
// modules in place of their sources, and those differ in every checkout.
const NoPythonCaches = "PYTHONDONTWRITEBYTECODE=1"
