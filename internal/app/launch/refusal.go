package launch

import (
	"errors"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
)

// A refusal is why a command is left to the compiler. Nothing has been written by then.
type refusal struct {
	reason string // one of a few phrases, which `cache stats` counts
	detail string
}

func (r *refusal) Error() string { return strings.TrimSuffix(r.reason+": "+r.detail, ": ") }

const (
	reasonNotCompiler  = "not a compiler"
	reasonCompiler     = "unknown compiler"
	reasonProbe        = "a configure step's probe"
	reasonQuestion     = "a question to the compiler"
	reasonNoObject     = "makes no object or program"
	reasonOption       = "unmodelled option"
	reasonLanguage     = "unsupported language"
	reasonBadArguments = "bad arguments"
	reasonNoInput      = "no input file"
	reasonOutput       = "output is not a plain file"
	reasonResponseFile = "unreadable response file"
	reasonTooLong      = "a command too long to spell out"
	reasonPrecompiled  = "the project's own precompiled header"
)

// asRefusal also knows the drivers' own refusals.
func asRefusal(err error) *refusal {
	var own *refusal
	var byNVCC *nvcc.Refusal
	var byClang *cmdline.CannotSplitError
	switch {
	case errors.As(err, &own):
		return own
	case errors.As(err, &byNVCC):
		return &refusal{byNVCC.Reason, byNVCC.Detail}
	case errors.As(err, &byClang):
		return &refusal{string(byClang.Reason), byClang.Detail}
	}
	return nil
}
