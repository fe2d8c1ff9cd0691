// Package diag holds errors as data, and the exit status that each leads to.
package diag

import (
	"errors"
	"fmt"
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks err as bad usage or a bad manifest.
func Usage(err error) error { return usageError{err} }

// Usagef formats an error of bad usage or a bad manifest.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// Exit ends the program with this status when all has been said already.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Status is the exit status that err leads to.
func Status(err error) int {
	var exit Exit
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return int(exit)
	case errors.As(err, new(usageError)):
		return 2
	}
	return 1
}
