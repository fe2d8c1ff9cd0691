package nvcc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// The flags of a line marker are in GCC's manual, under "Preprocessor Output".
const (
	entersFile    = " 1"
	returnsToFile = " 2"
)

// leavesMoreThanMacros reports whether a header may leave the preprocessor
// in a state that no #define restores, or ask about the source that includes it.
func leavesMoreThanMacros(header []byte) bool {
	for line := range bytes.Lines(header) {
		if bytes.Contains(line, []byte("once")) && bytes.Contains(line, []byte("ragma")) {
			return true
		}
	}
	return slices.ContainsFunc([]string{"push_macro", "__COUNTER__", "__BASE_FILE__", "__INCLUDE_LEVEL__", "__TIMESTAMP__"},
		func(word string) bool { return bytes.Contains(header, []byte(word)) })
}

// entering finds the line where preprocessed text first enters a file of that name, or else its end.
func entering(text []byte, name string) (at int) {
	for line := range bytes.Lines(text) {
		if file, flags, _ := markedFile(line); bytes.HasPrefix(flags, []byte(entersFile)) && bytes.HasSuffix(file, []byte("/"+name)) {
			break
		}
		at += len(line)
	}
	return at
}

// forcedText is what the preamble's source gave, as if the command line had named each header.
func forcedText(text []byte) (forced []byte) {
	var toCommandLine []byte
	depth := 0
	for line := range bytes.Lines(text[entering(text, cudaRuntime):]) {
		switch _, flags, _ := markedFile(line); {
		case bytes.HasPrefix(flags, []byte(entersFile)):
			depth++
		case bytes.HasPrefix(flags, []byte(returnsToFile)):
			if depth--; depth == 0 {
				if toCommandLine == nil {
					toCommandLine = line
				}
				forced = append(forced, toCommandLine...)
			}
		}
		if depth > 0 {
			forced = append(forced, line...)
		}
	}
	return forced
}

// macroReplay takes from the output of -dD each #define and #undef of the headers, with
// its place: whether that is in a system header decides which warnings a macro's use gets.
func macroReplay(dump []byte) (replay []byte) {
	var file, system []byte
	number := 0
	for line := range bytes.Lines(dump[entering(dump, cudaRuntime):]) {
		if name, flags, isMarker := markedFile(line); isMarker {
			number, _ = strconv.Atoi(string(bytes.Fields(line)[1]))
			file, system = name, bytes.TrimPrefix(bytes.TrimPrefix(flags, []byte(entersFile)), []byte(returnsToFile))
			continue
		}
		if bytes.HasPrefix(line, []byte("#define ")) || bytes.HasPrefix(line, []byte("#undef ")) {
			replay = fmt.Appendf(replay, "# %d \"%s\"%s%s", number, file, system, line)
		}
		number++
	}
	return replay
}

// replaceMacroHeader puts the preamble's text where preprocessed text has the header of its macros.
func replaceMacroHeader(text, preamble []byte) ([]byte, error) {
	start := entering(text, preambleMacros)
	end := start
	for line := range bytes.Lines(text[start:]) {
		end += len(line)
		if _, flags, _ := markedFile(line); bytes.HasPrefix(flags, []byte(returnsToFile)) {
			return slices.Concat(text[:start], preamble, text[end:]), nil
		}
	}
	return nil, errors.New("the preprocessor's output does not show " + preambleMacros)
}
