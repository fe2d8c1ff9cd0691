package files

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
)

// sessionVariables are those that shells, terminals and make change all the time. One that ends in "*" is a prefix.
var sessionVariables = strings.Fields(`_ OLDPWD SHLVL TERM TERM_PROGRAM* TERM_SESSION_ID TERMCAP COLORTERM NO_COLOR COLUMNS LINES DISPLAY
	TMUX TMUX_* SSH_CLIENT SSH_CONNECTION SSH_TTY SSH_AGENT_PID XDG_SESSION_* MAKEFLAGS MAKELEVEL MFLAGS MAKE_TERM*`)

// ownVariables are set anew for each command, or steer hipbuild alone, or lead to
// another machine or a daemon, whose answers are never stored.
var ownVariables = strings.Fields(`PWD TMPDIR SSH_AUTH_SOCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
	HIPBUILD_AUDIT HIPBUILD_BASE_DIR HIPBUILD_CACHE_* HIPBUILD_DISABLE HIPBUILD_EXPLAIN HIPBUILD_JIT* HIPBUILD_JOBS HIPBUILD_JOURNAL*
	HIPBUILD_LAUNCH HIPBUILD_LOG HIPBUILD_PAUSED_* HIPBUILD_PROBE_ROOT HIPBUILD_RELAY_* HIPBUILD_REMOTE_CACHE* HIPBUILD_SLURM*
	HIPBUILD_SNAPSHOT_* HIPBUILD_TAKE_TURNS`)

// IsOurs is true of a variable with hipbuild's prefix.
func IsOurs(name string) bool { return strings.HasPrefix(name, "HIPBUILD_") }

func isAmong(patterns []string, variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
	})
}

// SessionVariables names the variables that are set, and that a command must
// not be given if its key is to hold EnvironmentDigest.
func SessionVariables() (names []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); isAmong(sessionVariables, name) {
			names = append(names, name)
		}
	}
	return names
}

// Environment returns the variables that EnvironmentDigest stands for, sorted.
func Environment() []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return isAmong(sessionVariables, variable) || isAmong(ownVariables, variable)
	})))
}

// VariableNames returns the words of some texts that could name a variable, sorted.
func VariableNames(texts ...[]byte) []string {
	endsName := func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	names := map[string]bool{}
	for _, text := range texts {
		for word := range bytes.FieldsFuncSeq(text, endsName) {
			names[string(word)] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Variables returns those of the Environment, and of hipbuild's settings, that have one of the
// sorted names. PATH is not among them, since what it leads to is observed.
func (v *View) Variables(names []string) []string {
	v.EnvironmentDigest() // one stamp, in place of one for each name
	variables := slices.DeleteFunc(Environment(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, named := slices.BinarySearch(names, name)
		return !named || name == "PATH"
	})
	for _, name := range names {
		if IsOurs(name) && isAmong(ownVariables, name) {
			if value, set := v.LookupEnv(name); set {
				variables = append(variables, name+"="+value)
			}
		}
	}
	return variables
}

func environmentAnswer() string { return cache.Sum(EncodeFields(Environment())).String() }

// EnvironmentDigest is for programs that may read any variable.
func (v *View) EnvironmentDigest() string {
	answer := environmentAnswer()
	v.note(askEnvironment, "", answer)
	return answer
}

// Hostname is for answers that hold on this machine alone.
func (v *View) Hostname() string {
	name, _ := v.ReadFile("/proc/sys/kernel/hostname")
	return string(name)
}
