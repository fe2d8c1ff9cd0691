package cmdline

import (
	"errors"
	"strings"
)

// Reason is one of a few phrases, which `cache stats` counts.
type Reason string

// Why a command is left to the compiler.
const (
	NotCompiler     Reason = "not a compiler"
	UnknownCompiler Reason = "unknown compiler"
	ConfigureCheck  Reason = "a configure step's probe"
	AsksQuestion    Reason = "a question to the compiler"
	MakesNoObject   Reason = "makes no object or program"
	UnmodelledFlag  Reason = "unmodelled option"
	OtherLanguage   Reason = "unsupported language"
	BadArguments    Reason = "bad arguments"
	NoInput         Reason = "no input file"
	NotOneSource    Reason = "not one source"
	OddOutput       Reason = "output is not a plain file"
	BadResponseFile Reason = "unreadable response file"
	UnclearQuoting  Reason = "unclear quoting"
	TooLong         Reason = "a command too long to spell out"
	OwnPrecompiled  Reason = "the project's own precompiled header"
	Rejected        Reason = "rejected by the compiler"
	UnknownJobs     Reason = "unknown job list"
	StepFailed      Reason = "a step failed on its own"
	UnknownFormat   Reason = "unknown binary format"

	WrapperReadsNames Reason = "a wrapper's jobs may depend on file names"
	WrapperOfSteps    Reason = "a wrapper is given several steps at once"
)

// CannotSplitError says why a command must run whole, through the compiler itself. Nothing has been built.
type CannotSplitError struct {
	Reason Reason
	Detail string
}

func (e *CannotSplitError) Error() string {
	return strings.TrimSuffix(string(e.Reason)+": "+e.Detail, ": ")
}

// CannotSplit returns a *CannotSplitError. The detail may be empty.
func CannotSplit(reason Reason, detail string) error { return &CannotSplitError{reason, detail} }

// AsCannotSplit returns the *CannotSplitError in err, or nil.
func AsCannotSplit(err error) (cause *CannotSplitError) {
	errors.As(err, &cause)
	return cause
}

// Refuse returns an error that names the first flag with any of the traits, or nil.
func (l Line) Refuse(traits Trait) error {
	if a, found := l.Find(traits); found {
		return CannotSplit(UnmodelledFlag, strings.Join(a.Text, " "))
	}
	return nil
}
