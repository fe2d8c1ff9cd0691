// Package pch decides which of the toolchain's headers a source may take from
// a precompiled file.
//
// Only clang's HIP wrapper, hip_runtime.h and the standard library qualify, and
// only as far as the source reaches them before anything else. A project's or a
// third party's header never does: clang loses the registration of device
// variables that it reads from a precompiled file, and says nothing.
package pch

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
)

const hipRuntime = "hip/hip_runtime.h"

// qualifies lists headers that do nothing when included a second time, as they
// are after the precompiled file. So <cassert> is not among them.
func qualifies(name string) bool {
	const names = ` hip/hip_runtime.h hip/hip_runtime_api.h
		algorithm any array atomic bit bitset cctype cerrno cfloat charconv chrono cinttypes climits cmath compare complex concepts
		condition_variable cstdarg cstddef cstdint cstdio cstdlib cstring ctime deque exception filesystem forward_list fstream
		functional future initializer_list iomanip ios iosfwd iostream istream iterator limits list locale map memory mutex new numbers
		numeric optional ostream queue random ranges ratio regex set span sstream stack stdexcept streambuf string string_view
		system_error thread tuple type_traits typeinfo unordered_map unordered_set utility valarray variant vector
		ctype.h errno.h float.h inttypes.h limits.h math.h stdarg.h stddef.h stdint.h stdio.h stdlib.h string.h time.h `
	for known := range strings.FieldsSeq(names) {
		if known == name {
			return true
		}
	}
	return false
}

// Prefix is the run of qualifying headers that a source starts with.
type Prefix struct {
	Headers []string
	// Entered are the source and the other headers that the run passed through.
	Entered []string
	// guards are the macros of the project's headers that the run passed through.
	guards []string
	// searched are the names of those headers that it found through a folder of the command.
	searched []string
}

// walk follows a source's leading includes, also into the project's own headers.
type walk struct {
	*Planner
	Prefix
	dirs    []string // the project's
	command []string
}

// maxEntered bounds the walk where headers without guards include each other.
const maxEntered = 64

func (p *Planner) prefixOf(s Source) Prefix {
	w := &walk{Planner: p, command: s.Args}
	for _, dir := range includes.SearchDirs(s.Args) {
		if !p.r.Files().Exists(p.r.Abs(includes.Join(dir, hipRuntime))) {
			w.dirs = append(w.dirs, dir)
		}
	}
	for _, name := range includes.Forced(s.Args) {
		if !w.include(includes.Header{Name: name, Quoted: true}, ".") {
			return w.Prefix
		}
	}
	w.enter(s.Path)
	return w.Prefix
}

// enter reports whether the whole file held nothing but qualifying includes.
func (w *walk) enter(path string) bool {
	lines, readable := w.linesOf(path)
	if !readable || len(w.Entered) >= maxEntered {
		return false
	}
	again := slices.Contains(w.Entered, path)
	w.Entered = append(w.Entered, path)
	if len(lines) > 0 && isPragmaOnce(lines[0]) {
		if lines = lines[1:]; again {
			return true
		}
	}
	if guard := guardOf(lines); guard != "" {
		if again {
			return true
		}
		// Were the guard defined already, the compiler would skip what follows.
		if slices.Contains(w.guards, guard) || slices.ContainsFunc(w.command, func(arg string) bool { return strings.Contains(arg, guard) }) {
			return false
		}
		w.guards, lines = append(w.guards, guard), lines[2:len(lines)-1]
	}
	for _, line := range lines {
		header, literal := includes.ParseHeader(line.Text)
		if !isPragmaOnce(line) && (line.Directive != "include" || !literal || !w.include(header, includes.DirOf(path))) {
			return false
		}
	}
	return true
}

func (w *walk) include(header includes.Header, beside string) bool {
	view := w.r.Files()
	var found []string
	for i, dir := range append([]string{beside}, w.dirs...) {
		path := includes.Join(dir, header.Name)
		if (i > 0 || header.Quoted) && view.Exists(w.r.Abs(path)) {
			if i == 0 {
				return w.enter(path)
			}
			found = append(found, path)
		}
	}
	switch {
	case len(found) == 0 && qualifies(header.Name):
		if !slices.Contains(w.Headers, header.Name) {
			w.Headers = append(w.Headers, header.Name)
		}
		return true
	case len(found) == 1 && !qualifies(header.Name) && w.isFirstChoice(header, found[0]):
		w.searched = append(w.searched, header.Name)
		return w.enter(found[0])
	}
	return false // which file wins depends on the order of the search
}

// isFirstChoice reports whether a header lies under a folder of -I, which the compiler searches before its own.
func (w *walk) isFirstChoice(header includes.Header, path string) bool {
	for i := range w.command {
		if dir, used := includes.SearchDir(w.command[i:]); used > 0 && includes.Join(dir, header.Name) == path {
			onePassOnly := i > 0 && strings.HasPrefix(w.command[i-1], "-X")
			return !onePassOnly && (strings.HasPrefix(w.command[i], "-I") || strings.HasPrefix(w.command[i], "-isystem"))
		}
	}
	return false
}

func isPragmaOnce(line includes.Line) bool { return line.Directive == "pragma" && line.Text == "once" }

// guardOf returns the macro of an #ifndef and #define that enclose the whole file.
func guardOf(lines []includes.Line) string {
	if len(lines) < 3 || lines[0].Directive != "ifndef" || lines[1].Directive != "define" {
		return ""
	}
	guard := lines[0].Text
	if lines[1].Text != guard && lines[1].Text != guard+" 1" || !looksLikeGuard(guard) {
		return ""
	}
	depth := 0
	for i, line := range lines {
		switch line.Directive {
		case "if", "ifdef", "ifndef":
			depth++
		case "endif":
			depth--
		}
		if (depth == 0) != (i == len(lines)-1) || depth == 1 && strings.HasPrefix(line.Directive, "el") {
			return ""
		}
	}
	return guard
}

// looksLikeGuard rules out the compiler's own macros, which no header's text would show.
func looksLikeGuard(name string) bool {
	stem := strings.ToUpper(strings.Trim(name, "_"))
	return strings.Contains(stem, "_") && !strings.HasPrefix(name, "_") ||
		slices.ContainsFunc([]string{"_H", "_HH", "_HPP", "_CUH", "_INCLUDED"}, func(end string) bool { return strings.HasSuffix(stem, end) })
}
