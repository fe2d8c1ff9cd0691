package runner

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

const (
	changedDuringRun = "a file changed during the run"
	readsPipe        = "a command reads a pipe or a device"
)

// observation turns what a call's commands were seen to do into sets.
type observation struct {
	*Runner
	c      *call
	remote bool

	known    []map[string]observe.Use // what the key holds anyway, by absolute path
	folders  [][2]string              // the real and the given spelling of the build's and the project's
	written  []string
	pathHead string // the first folder of PATH, where each search for a program starts

	// The system's paths are the same for many actions, so they are stored apart.
	system, project Set
	// sideFiles are what the commands left besides their outputs. A hit does not bring
	// them back, so it needs them as they were left. No change during the run counts against these.
	sideFiles Set
	// examined are the project's files that a generator both asked about and read.
	examined []string
	// reachesIn is set if the project was reached by an absolute path.
	reachesIn    bool
	unrepeatable string
}

// addObserved completes what a call consulted, and returns the set of its side files.
func (r *Runner) addObserved(ctx context.Context, c *call, work string, consulted *Consulted, remote bool) (Set, error) {
	if reason := c.seen.Incomplete; reason != "" {
		if reason != observe.Forbidden || !consulted.Complete {
			consulted.Unrepeatable = cmp.Or(consulted.Unrepeatable, reason)
		}
		return Set{}, nil
	}
	o := &observation{Runner: r, c: c, remote: remote}
	if err := o.learnKnown(ctx, *consulted); err != nil {
		return Set{}, err
	}
	o.pathHead, _, _ = strings.Cut(os.Getenv("PATH"), ":")
	for _, folder := range []string{r.options.BuildDir, r.options.Root} {
		if real, err := filepath.EvalSymlinks(folder); err == nil && folder != "" {
			o.folders = append(o.folders, [2]string{real, folder})
		}
	}
	dir := c.dirFor(work, r.options.Root)
	for _, a := range c.seen.Accesses {
		if a.Use&observe.Written != 0 {
			o.written = append(o.written, o.absolute(dir, a.Path))
		}
	}
	for _, a := range c.seen.Accesses {
		o.add(a, dir, work)
	}
	o.readTexts(work)
	o.addVariables()
	o.addWhatGeneratorNames()
	consulted.Sets = append(consulted.Sets, o.system, o.project)
	consulted.Unrepeatable = cmp.Or(consulted.Unrepeatable, o.unrepeatable)
	return o.sideFiles, nil
}

func (o *observation) learnKnown(ctx context.Context, consulted Consulted) error {
	o.known = append(o.known, o.usesOf(slices.Concat(o.c.known, consulted.Sets)...))
	for _, id := range consulted.Stored {
		uses, err := o.setPaths.get(id, func() (map[string]observe.Use, error) {
			set, err := o.loadSet(ctx, id)
			return o.usesOf(set), err
		})
		if err != nil {
			return err
		}
		o.known = append(o.known, uses)
	}
	return nil
}

func (r *Runner) usesOf(sets ...Set) map[string]observe.Use {
	uses := map[string]observe.Use{}
	for _, set := range sets {
		for _, path := range set.Searched {
			uses[r.Abs(path)] |= observe.Searched
		}
		for _, path := range set.Read {
			uses[r.Abs(path)] |= observe.Searched | observe.Read
		}
	}
	return uses
}

func (o *observation) isKnown(abs string, use observe.Use) bool {
	return slices.ContainsFunc(o.known, func(uses map[string]observe.Use) bool { return uses[abs]&use != 0 })
}

// absolute spells the project's and the build's folder as the options do.
func (o *observation) absolute(dir, path string) string {
	if path == "." {
		return dir
	} else if !filepath.IsAbs(path) {
		return dir + "/" + path
	}
	for _, folder := range o.folders {
		if isInside(path, folder[0]) {
			return folder[1] + path[len(folder[0]):]
		}
	}
	return path
}

// isInside is also true of the folder itself.
func isInside(path, dir string) bool {
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return found && dir != "" && (rest == "" || rest[0] == '/')
}

// isOurs is true of the outputs and of our own files, and of the folders on the way to them or to the project.
func (o *observation) isOurs(a observe.Access, abs, work string) bool {
	scratch, clean := filepath.Dir(work), filepath.Clean(abs)
	if isInside(abs, scratch) || isInside(abs, o.options.Cache.Dir()) && !isInside(o.options.Root, o.options.Cache.Dir()) {
		return true
	}
	ends := []string{scratch, o.options.Root, o.options.BuildDir}
	for _, output := range o.c.Writes {
		if ends = append(ends, filepath.Clean(o.Abs(output))); clean == ends[len(ends)-1] {
			return true
		}
	}
	for _, folder := range o.folders {
		ends = append(ends, folder[0])
	}
	return a.Use&observe.Listed == 0 && a.Mode&syscall.S_IFMT == syscall.S_IFDIR &&
		slices.ContainsFunc(ends, func(end string) bool { return isInside(end, clean) })
}

func (o *observation) add(a observe.Access, dir, work string) {
	abs := o.absolute(dir, a.Path)
	if observe.DescribesMachine(abs) && o.c.Kind == Generate {
		o.unrepeatable = observe.Hardware
	}
	if observe.DescribesMachine(abs) || o.isOurs(a, abs, work) {
		return
	}
	names := []string{o.Portable(abs)}
	if abs == o.options.Root {
		names[0] = "."
	} else if abs == o.options.BuildDir {
		names[0] = Build
	} else if !filepath.IsAbs(a.Path) && dir == o.options.Root && names[0] != a.Path {
		names = append(names, a.Path) // it may have been meant wherever the build folder is, or not
	}
	kind := a.Mode & syscall.S_IFMT
	if a.Use&observe.Written != 0 && (a.Use&observe.Read == 0 || kind != syscall.S_IFREG) {
		o.addWritten(a, abs, names)
		return
	}
	if !o.isAsSeen(a, abs) {
		o.Log().Info(changedDuringRun, "action", o.c.ID(), "path", abs)
		o.unrepeatable = changedDuringRun
	}
	if a.Use&observe.Read != 0 && kind != 0 && kind != syscall.S_IFREG && kind != syscall.S_IFDIR {
		o.unrepeatable = readsPipe
	}
	if folder, name := filepath.Split(a.Path); filepath.Clean(folder) == filepath.Clean(o.pathHead) && name != "" && name != "." {
		o.system.Programs = append(o.system.Programs, name)
	}
	set := &o.project
	if filepath.IsAbs(names[0]) {
		set = &o.system
	}
	if a.Target != "" || a.Use&observe.Resolved != 0 && o.c.Kind == Generate {
		set.Links = append(set.Links, names...)
	}
	switch {
	case a.Use&observe.Listed != 0:
		if set.Listed = append(set.Listed, names...); o.c.Writes != nil {
			set.Unlisted = o.unlisted()
		}
		if set == &o.project && o.c.Kind == Generate { // a listing also tells files from folders
			for _, name := range o.view.Names(abs, o.namesIn(abs, set.Unlisted)...) {
				o.sideFiles.Searched = append(o.sideFiles.Searched, o.Portable(abs+"/"+name))
			}
		}
	case kind == syscall.S_IFREG && o.showsContent(a, abs):
		if o.isKnown(abs, observe.Read) && o.c.Kind != Generate { // Opened also holds whether it may run
			return
		}
		set.Opened = append(set.Opened, names...)
		if set == &o.project && o.c.Kind == Generate && a.Use&observe.Inspected != 0 {
			if a.Use&observe.Read == 0 {
				set.Timed = append(set.Timed, names...)
			} else {
				o.examined = append(o.examined, names...)
			}
		}
	case o.isKnown(abs, observe.Searched):
		return
	default:
		set.Searched = append(set.Searched, names...)
	}
	o.reachesIn = o.reachesIn || set == &o.project && filepath.IsAbs(a.Path)
}

// addWritten notes a path that is no output, and that the command wrote or removed without reading it.
func (o *observation) addWritten(a observe.Access, abs string, names []string) {
	info, err := os.Stat(abs)
	switch {
	case err == nil && info.Mode().IsRegular():
		o.view.Forget(abs)
		o.sideFiles.Opened = append(o.sideFiles.Opened, names...)
	case a.Use&(observe.Searched|observe.Inspected) == 0 || o.c.Kind != Generate:
	case err != nil && a.Mode != 0: // the next run will not find what this one did
		o.unrepeatable = changedDuringRun
	default:
		o.view.Refresh(abs)
		o.sideFiles.Searched = append(o.sideFiles.Searched, names...)
	}
}

// addVariables stands in for seeing a script read its environment, as one in place of as or ld may.
func (o *observation) addVariables() {
	if !o.c.seen.RanScript || o.c.ReadsEnvironment || o.c.Kind == Query { // those have all of it in their keys
		return
	}
	paths := slices.Concat(o.system.Opened, o.project.Opened)
	for _, set := range o.c.known {
		paths = append(paths, set.Read...)
	}
	var texts [][]byte
	for _, path := range distinct(paths) {
		if text := o.view.Text(o.Abs(path)); !bytes.Contains(text, []byte{0}) {
			texts = append(texts, text)
		}
	}
	o.system.Variables = files.VariableNames(texts...)
}

// timeWords are how shells and scripting languages ask for a file's time.
var timeWords = strings.Fields(`stat lstat date nt ot newer mtime getmtime st_mtime st_mtime_ns mtimeMs ModTime last_write_time TIMESTAMP tar zip`)

// addWhatGeneratorNames covers what most generators are given or look at without using: hipbuild's
// settings, and the times of files that they read, which every interpreter asks for.
func (o *observation) addWhatGeneratorNames() {
	if o.c.Kind != Generate {
		return
	}
	texts := [][]byte{[]byte(strings.Join(slices.Concat(o.c.Commands...), " "))}
	for _, path := range distinct(o.project.Opened) {
		texts = append(texts, o.view.Text(o.Abs(path)))
	}
	words := files.VariableNames(texts...)
	if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(timeWords, word) }) {
		o.project.Timed = append(o.project.Timed, o.examined...)
	}
	o.project.Variables = slices.DeleteFunc(words, func(word string) bool { return !files.IsOurs(word) })
}

// showsContent counts a look at a file's size and time too, since that is how Python and others choose
// between a source and a copy of it. A driver that is asked for its jobs only sees that its inputs exist.
func (o *observation) showsContent(a observe.Access, abs string) bool {
	if a.Use&observe.Read != 0 {
		return true
	}
	if a.Use&observe.Inspected == 0 || o.c.Kind == Query && slices.ContainsFunc(o.c.Commands[0][1:], func(arg string) bool { return o.Abs(arg) == abs }) {
		return false
	}
	_, err := o.view.Digest(abs)
	return err == nil
}

func (o *observation) unlisted() []string {
	if o.c.Writes == nil {
		return nil
	}
	return append([]string{Build}, o.c.Writes...)
}

// isAsSeen reports whether the view, from which the key is made, has the file that the command met.
// Whether that file kept its content is checked later, for all sets alike.
func (o *observation) isAsSeen(a observe.Access, abs string) bool {
	if a.Use&observe.Listed != 0 {
		o.view.Refresh(abs)
		unlisted := o.namesIn(abs, o.unlisted())
		except := append(o.namesIn(abs, o.written), unlisted...)
		if !slices.Equal(files.Except(o.view.Names(abs, unlisted...), except), files.Except(a.Names, except)) {
			return false
		}
	}
	if a.Target != "" && o.view.Link(abs) != a.Target {
		return false
	}
	inode := o.view.Inode(abs)
	return inode == a.Inode || o.remote && (inode == 0) == (a.Inode == 0)
}

// readTexts ties the result to this checkout where its path came from, or went into, something other
// than the command: a copy of a script that spells it out still reads the original's files.
func (o *observation) readTexts(work string) {
	spells := func(text []byte) {
		for _, mark := range []string{Root, Build} {
			if folder := o.Abs(mark); folder != "" && bytes.Contains(text, []byte(folder)) {
				o.project.Spelled = append(o.project.Spelled, mark)
			}
		}
	}
	opened := slices.Concat(o.system.Opened, o.project.Opened)
	for i := 0; o.c.Vet != nil && i < len(opened); i++ {
		o.unrepeatable = cmp.Or(o.unrepeatable, o.c.Vet(o.view.Text(o.Abs(opened[i]))))
	}
	for i := 0; o.c.Writes != nil && i < len(o.c.Outputs); i++ {
		output, _ := os.ReadFile(filepath.Join(work, o.c.Outputs[i]))
		spells(output)
	}
	if !o.reachesIn {
		return
	}
	readsVariables := o.c.ReadsEnvironment
	for _, set := range o.c.known {
		opened = append(opened, set.Read...)
	}
	for _, path := range opened {
		text := o.view.Text(o.Abs(path))
		if text == nil && !filepath.IsAbs(path) && o.view.IsExecutable(o.Abs(path)) {
			text, _ = os.ReadFile(o.Abs(path)) // a tool of the project's
		}
		spells(text)
		readsVariables = readsVariables || bytes.HasPrefix(text, []byte("#!"))
	}
	if readsVariables { // a CI job has its checkout in one, which means nothing to a compiler
		spells([]byte(strings.Join(files.Environment(), "\n")))
	}
}
