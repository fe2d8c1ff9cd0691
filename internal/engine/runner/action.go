// Package runner runs actions in parallel over the cache.
//
// The graph of actions is never written down in advance. Callers are plain
// goroutines that hand an Action to Run and get its outputs as digests, which
// they feed to further actions; the runner records the edges as they appear.
// So an action's result can decide what runs next, and a dependent's key holds
// content alone.
package runner

import (
	"context"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Commands and paths name folders by these marks, so that no key depends on
// where a checkout lies. They are replaced just before a command starts. Each holds
// a NUL, which no argument, path or variable can, so no text of a user's is taken for one.
const (
	Work  = "@WORK\x00@"    // the action's private folder
	Root  = "@ROOT\x00@"    // the project; a relative path means the same
	Build = files.BuildMark // the build folder
)

// ShownWork stands for Work in what people read, where the folder has no path yet.
const ShownWork = "@WORK@"

// Kind says what sort of work an action does.
type Kind string

// The kinds appear in JSON output, so their text is fixed.
const (
	Query       Kind = "query"        // asks a driver for its job list
	Generate    Kind = "generate"     // a project's own command
	Precompile  Kind = "precompile"   // what snapshots need, once for each compiler
	Preprocess  Kind = "preprocess"   // nvcc's preprocessing steps
	FrontEnd    Kind = "front-end"    // source to IR for one arch; cicc
	BackEnd     Kind = "back-end"     // IR to machine code for one arch; ptxas
	Compile     Kind = "compile"      // a host pass, a host source, or an unsplit device pass
	Bundle      Kind = "bundle"       // packs or unpacks device code
	Archive     Kind = "archive"      // a static library
	DeviceLink  Kind = "device-link"  // for one arch
	Link        Kind = "link"         // a host link
	Verify      Kind = "verify"       // checks that a binary will load
	WholeDriver Kind = "whole-driver" // a driver command that runs unsplit
	Package     Kind = "package"      // the one-file program
)

// Label names an action to people, and to the history of earlier builds. It
// must be unique in a build and stable between builds. It is not in the key.
type Label struct {
	Kind    Kind   `json:"kind"`
	Vendor  string `json:"vendor,omitempty"`
	Target  string `json:"target,omitempty"`
	Subject string `json:"subject,omitempty"` // the source or output
	Arch    string `json:"arch,omitempty"`    // empty for host work
	Step    string `json:"step,omitempty"`    // tells apart actions that share the rest
}

// ID is the label as one string.
func (l Label) ID() string {
	return strings.Join([]string{string(l.Kind), l.Vendor, l.Target, l.Subject, l.Arch, l.Step}, "|")
}

// With returns the label of another action on the same subject.
func (l Label) With(kind Kind, arch, step string) Label {
	l.Kind, l.Arch, l.Step = kind, arch, step
	return l
}

// Artifact is a file's content. It reaches the disk only when something needs it.
type Artifact struct {
	cache.Blob
	Executable bool
	producer   *Record
}

// Input places an artifact in an action's private folder. Commands must not change it.
type Input struct {
	Name string
	File Artifact
}

// Action is one cacheable piece of work. Its key is made of Commands, the
// content of their programs and of Tools (with their shared libraries), Env,
// Salt, Inputs, Reads, Outputs, what Discover reports and what Observe sees.
type Action struct {
	Label

	// Commands run in order, in the private folder unless InProject is set.
	Commands  [][]string
	InProject bool
	// Dir is a fixed folder to run in instead, for a tool that writes its current folder into its output.
	Dir string
	// Before runs on a miss, just before the commands, with the private folder.
	Before func(work string) error
	// Func runs in this process after the commands, with the private folder.
	// Salt must hold whatever it takes from outside, and its name.
	Func func(ctx context.Context, work string) error
	// Stdout and Stderr, when set, name the outputs that take those streams.
	Stdout, Stderr string
	// EndsAtStderr ends the commands at their first word there. The other outputs are then empty.
	EndsAtStderr bool

	Tools []string // programs that the commands start in turn
	// Env is added to the environment: "K=V", or "K" to unset. PATH and TMPDIR
	// are left out of the key; variables known to steer compilers are always in it.
	Env []string
	// ReadsEnvironment puts all variables in the key. The commands are not given those of the terminal's session.
	ReadsEnvironment bool
	Salt             []string

	Inputs  []Input
	Reads   []string // files on disk that are known beforehand
	Outputs []string // names in the private folder

	// Discover reports, after a successful run, what else the commands consulted.
	Discover func(work string) (Consulted, error)

	// Observe adds all that the commands and their children are seen to consult. Where that
	// cannot be seen, the result is not stored. The next three go with it.
	Observe process.Observation
	// ObserveLate spares that cost where Discover is nearly always complete. Where it is not, the commands run again.
	ObserveLate bool
	// Writes are the outputs that the commands leave outside the private folder.
	Writes []string
	// Vet sees each text file that only observation found, and may say why the result must not be stored.
	Vet func(text []byte) (unrepeatable string)

	// Shortcut is asked on a miss for a way to run the one command from a snapshot. If
	// it answers nil, or that way fails, the command runs as it is.
	Shortcut func(context.Context, *Action) (Forker, error)
	// Meanwhile is what to do while another brings that snapshot to its pause.
	Meanwhile func(context.Context)

	// Comparable takes out of an output what differs in every run, for an audit.
	Comparable func([]byte) []byte

	// Reproduce is what a person would type in the project to see this action
	// fail. Without it, a failure keeps its private folder for that purpose.
	Reproduce []string
	// Weight is a guess at the work that waits on this action, its own
	// included. It orders actions until their times are known.
	Weight time.Duration

	Uncached bool // always run, and store nothing
	Optional bool // if a command fails, the result has no files and the build goes on
	Local    bool // never leave this machine
}

// Consulted is what a run turned out to depend on. Actions often share long
// runs of files, such as the toolchain's headers: a Set of their own is then
// stored and checked once for all.
type Consulted struct {
	Sets []Set
	// Unrepeatable says why the result must not be stored, such as "__TIME__".
	Unrepeatable string
	// Stored are sets that another action reported, to be taken over as they are.
	Stored []SetID
	// Complete says that this is known to be all, so it serves where nothing can be observed.
	Complete bool
	// Unkeyed are files that an input already stands for. They only must not change during the run.
	Unkeyed []Set
}

// Set lists paths: absolute, relative to the project, or starting with a mark.
type Set struct {
	Read     []string // their content matters
	Searched []string // only whether they exist
	Listed   []string // folders whose names matter

	// Observation alone finds these.
	Opened    []string // as Read, but no input of the user's: a script, a linker's library
	Links     []string // symbolic links whose target matters
	Timed     []string // files whose time of last change matters
	Programs  []string // names that were looked for along PATH
	Variables []string // names that the scripts which ran may have read
	Unlisted  []string // that do not count in Listed
	Spelled   []string // marks of the folders whose own path matters
}

// Result is what an action or a group made.
type Result struct {
	Files map[string]Artifact
	// Sets is what Discover reported, also on a hit.
	Sets []SetID
	// Output is the tools' words, as in Record.
	Output string
}

// SetID names a stored Set.
type SetID = cache.Blob
