package nvcc

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Refusal is the error of a command line or job list that cannot be split. Nothing has been built.
type Refusal struct {
	Reason string // one of a few fixed phrases, fit to be counted
	Detail string
}

func (r *Refusal) Error() string { return strings.TrimSuffix(r.Reason+": "+r.Detail, ": ") }

// The reasons for a refusal.
const (
	reasonUnmodelled = "unmodelled option"
	reasonInputs     = "not one source"
	reasonQuoting    = "unclear quoting"
	reasonRejected   = "rejected by nvcc"
	reasonJobList    = "unknown job list"
)

// Depfile is a command line's request for a list of headers. Path is empty if it made none.
type Depfile struct {
	Path, Target string
	Phony        bool // -MP
	UserOnly     bool // -MMD
}

// invocation is an nvcc command line, with what differs from source to source taken out.
type invocation struct {
	program string
	flags   []string // of a link, its inputs too
	source  string   // empty for a link
	output  string
	seed    string
	ccbin   string
	depfile Depfile

	optionsFiles []string // expanded in flags
}

// sourcePathFlag is what a stock command gives cudafe++ to the effect that newStep has on every job list.
const sourcePathFlag = "--orig_src_path_name="

// flagVariables are folded into the command line, and so are hidden from nvcc itself.
func flagVariables() []string { return []string{"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"} }

// expand puts the flags of the environment and of options files in their places, the latter after the option.
func (s *Splitter) expand(args []string) ([]word, error) {
	var added [2][]string
	for i, name := range flagVariables() {
		var err error
		if added[i], err = splitOptions(s.r.Files().Getenv(name), name); err != nil {
			return nil, err
		}
	}
	all := words(s.options, slices.Concat(added[0], args, added[1]))
	const maxFiles = 100 // ends a file that names itself
	for i, opened := 0, 0; i < len(all); {
		if all[i].role != namesOptionsFile {
			i++
			continue
		}
		var inside []string
		for path := range strings.SplitSeq(all[i].value, ",") {
			text, err := s.r.Files().ReadFile(s.r.Abs(path))
			if opened++; err != nil || opened > maxFiles {
				return nil, &Refusal{reasonRejected, "cannot expand the options file " + path}
			}
			more, err := splitOptions(string(text), path)
			if err != nil {
				return nil, err
			}
			inside = append(inside, more...)
		}
		all = slices.Insert(all, i+1, words(s.options, inside)...)
		i++
	}
	return all, nil
}

// splitOptions takes only text on which nvcc's rules and a shell's agree.
func splitOptions(text, origin string) ([]string, error) {
	args, err := shlex.Split(text)
	if err != nil || strings.ContainsAny(text, `\'#`) {
		return nil, &Refusal{reasonQuoting, origin}
	}
	return args, nil
}

// parse returns as much as it could make out even with an error, for a run through the whole driver.
func (s *Splitter) parse(command []string) (*invocation, error) {
	all, err := s.expand(command[1:])
	if err != nil {
		all = words(s.options, command[1:])
	}
	inv := &invocation{program: command[0], ccbin: s.r.Files().Getenv("NVCC_CCBIN")}
	var modes, sources []string
	var wantsDepfile bool
	typed := slices.ContainsFunc(all, func(w word) bool { return w.role == setsLanguage })
	for _, w := range all {
		switch w.role {
		case setsOutput:
			inv.output = w.value
		case setsSeed:
			inv.seed = w.value
		case asksDepfile, asksUserDepfile:
			wantsDepfile, inv.depfile.UserOnly = true, w.role == asksUserDepfile
		case namesDepfile:
			inv.depfile.Path = w.value
		case namesDepTarget:
			inv.depfile.Target = w.value
		case asksPhonyRules:
			inv.depfile.Phony = true
		case namesOptionsFile:
			inv.optionsFiles = append(inv.optionsFiles, strings.Split(w.value, ",")...)
		case onlySchedules:
		case unmodelled:
			err = &Refusal{reasonUnmodelled, w.name}
		case setsMode:
			modes, inv.flags = append(modes, w.name), append(inv.flags, w.text...)
		case toFrontEnd:
			if !strings.HasPrefix(strings.TrimPrefix(w.value, "'"), sourcePathFlag) {
				inv.flags = append(inv.flags, w.text...)
			}
		case setsHostCompiler:
			inv.ccbin, inv.flags = w.value, append(inv.flags, w.text...)
		default:
			if w.name == "" && (typed || isSource(w.value)) {
				sources = append(sources, w.value)
			} else {
				inv.flags = append(inv.flags, w.text...)
			}
		}
	}
	links := len(modes) == 0 || slices.Contains(modes, "-dlink") || slices.Contains(modes, "--device-link")
	switch {
	case err != nil:
		return inv, err
	case links && len(sources) > 0, !links && len(sources) != 1:
		return inv, &Refusal{reasonInputs, fmt.Sprint(sources)}
	case !links:
		inv.source = sources[0]
	}
	inv.output = cmp.Or(inv.output, defaultOutput(inv.source, modes))
	if wantsDepfile && !links {
		inv.depfile.Path = cmp.Or(inv.depfile.Path, withoutExtension(inv.output)+".d")
		inv.depfile.Target = cmp.Or(inv.depfile.Target, inv.output)
	} else {
		inv.depfile = Depfile{}
	}
	return inv, nil
}

func isSource(path string) bool {
	return slices.Contains([]string{".cu", ".c", ".cc", ".cpp", ".cxx", ".ptx", ".i", ".ii", ".cup"}, filepath.Ext(path))
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

func defaultOutput(source string, modes []string) string {
	stem, extension := withoutExtension(filepath.Base(source)), ".o"
	if len(modes) == 0 {
		return "a.out"
	} else if source == "" {
		stem = "a_dlink"
	}
	for _, mode := range modes {
		if mode = strings.TrimLeft(mode, "-"); mode == "cubin" || mode == "ptx" || mode == "fatbin" {
			extension = "." + mode
		}
	}
	return stem + extension
}

// hostCompiler finds the program that nvcc will run for host code.
func (s *Splitter) hostCompiler(inv *invocation) (string, error) {
	name := cmp.Or(inv.ccbin, "gcc")
	if inv.ccbin != "" && s.r.Files().IsDir(s.r.Abs(name)) {
		name += "/gcc"
	}
	return s.locate(name)
}

// locate looks for a program as nvcc does: beside itself first.
func (s *Splitter) locate(name string) (string, error) {
	view := s.r.Files()
	if strings.Contains(name, "/") {
		if view.Exists(s.r.Abs(name)) {
			return name, nil
		}
	} else if beside := filepath.Join(s.tc.BinDir, name); view.IsExecutable(beside) {
		return beside, nil
	} else if path, ok := view.LookPath(name); ok {
		return path, nil
	}
	return "", &Refusal{reasonRejected, "cannot find " + strings.TrimPrefix(name, runner.Root+"/")}
}
