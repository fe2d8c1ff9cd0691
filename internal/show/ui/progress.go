// Package ui shows a build to a person: progress, the tools' words, and what
// to do about a failure.
package ui

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Options says how much to show.
type Options struct {
	Verbose bool // each command as it starts
	Explain bool // why each action runs
	Quiet   bool // only the tools' words, warnings and failures
	// Launcher is Quiet for one command of another tool's build, which names and repeats a failed command itself.
	Launcher bool
	Colour   bool // keep the tools' colours also where no terminal listens
	// Partial says that another tool has done most of the work, so counts of actions would mislead.
	Partial bool
	// Root and BuildDir replace the runner's marks in what is shown.
	Root, BuildDir string
}

// Relative replaces the runner's marks in text by paths from the project's folder.
func (o Options) Relative(text string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	build := strings.TrimPrefix(cmp.Or(o.BuildDir, "build"), o.Root+"/")
	return strings.NewReplacer(runner.Root+"/", "", runner.Build, build).Replace(text)
}

const (
	tickInterval = 100 * time.Millisecond
	// settleTime is how long a source's diagnostics wait for its other passes.
	settleTime = time.Second
)

// Progress is a runner.Observer that writes to a terminal or a log.
type Progress struct {
	options Options
	begun   time.Time

	mu           sync.Mutex
	screen       *screen
	queued       map[*runner.Record]bool
	running      []*runner.Record // oldest first
	done         int
	pending      map[subject]int // queued or running actions
	messages     map[subject]*messages
	held         []subject // those with something to show, in order of arrival
	failedPasses map[subject][]string
	warned       map[string]bool
	timer        *time.Timer
	finished     bool
	commands     string
}

// New returns a Progress that writes to w. Call Finish when the build ends.
func New(w io.Writer, o Options) *Progress {
	o.Quiet = o.Quiet || o.Launcher
	return &Progress{
		options:      o,
		begun:        time.Now(),
		screen:       newScreen(w, o),
		queued:       map[*runner.Record]bool{},
		pending:      map[subject]int{},
		messages:     map[subject]*messages{},
		failedPasses: map[subject][]string{},
		warned:       map[string]bool{},
	}
}

// Queued counts an action that has to run.
func (p *Progress) Queued(r *runner.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enqueue(r)
}

func (p *Progress) enqueue(r *runner.Record) {
	if r.Kind != runner.Query && !p.queued[r] {
		p.queued[r] = true
		p.pending[p.subjectOf(r)]++
	}
}

// Started shows an action's reasons and commands, if they were asked for.
func (p *Progress) Started(r *runner.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enqueue(r)
	if p.queued[r] && !slices.Contains(p.running, r) {
		p.running = append(p.running, r)
		p.tickLater()
	}
	if p.options.Explain && r.Kind != runner.Query {
		for _, reason := range r.Reasons {
			p.screen.print(p.describe(r) + ": " + printable(p.options.Relative(reason)))
		}
	}
	if p.options.Verbose {
		marks := strings.NewReplacer(runner.Work, runner.ShownWork, runner.Root, cmp.Or(p.options.Root, "."), runner.Build, cmp.Or(p.options.BuildDir, "build"))
		for _, command := range r.Commands {
			command = slices.Clone(command)
			for i := range command {
				command[i] = marks.Replace(command[i])
			}
			p.screen.print(Quote(command))
		}
	}
}

// Finished shows the action as done, and holds its diagnostics for a moment.
func (p *Progress) Finished(r *runner.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.subjectOf(r)
	if p.queued[r] {
		delete(p.queued, r)
		if p.pending[s]--; p.pending[s] == 0 {
			delete(p.pending, s)
		}
		p.running = slices.DeleteFunc(p.running, func(other *runner.Record) bool { return other == r })
		p.done++
		if !p.options.Quiet && !p.screen.live && (r.Status == runner.Ran || r.Status == runner.Failed) {
			p.screen.print(p.counter() + p.describe(r) + ending(r))
		}
	}
	if r.Status == runner.Failed {
		p.failedPasses[s] = append(p.failedPasses[s], passOf(r))
	}
	if strings.TrimSpace(r.Output) != "" {
		if p.messages[s] == nil {
			p.messages[s] = &messages{}
		}
		if !p.messages[s].held {
			p.held = append(p.held, s)
		}
		p.messages[s].add(r)
		p.tickLater()
	}
	if m := p.messages[s]; m != nil {
		m.lastHeard = time.Now()
	}
}

func (p *Progress) describe(r *runner.Record) string {
	label := r.Label
	label.Subject = p.options.Relative(label.Subject) // first, since a mark is not printable
	return Describe(label)
}

func (p *Progress) subjectOf(r *runner.Record) subject {
	return subject{r.Vendor, r.Target, p.options.Relative(r.Subject)}
}

func ending(r *runner.Record) string {
	var text string
	if r.Node != "" {
		text = " on " + printable(r.Node)
	}
	if r.Status == runner.Failed {
		text += " failed"
	}
	return text
}

// Warn shows a warning of hipbuild's own, once.
func (p *Progress) Warn(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.warned[message] {
		p.warned[message] = true
		p.screen.print("hipbuild: " + p.screen.paint(yellow, "warning:") + " " + message)
	}
}

// Note shows a line without disturbing the live one.
func (p *Progress) Note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.screen.print(line)
}

// counter's total grows during a build, as the graph does.
func (p *Progress) counter() string {
	return fmt.Sprintf("[%d/%d] ", p.done, p.done+len(p.queued))
}

func (p *Progress) tickLater() {
	if p.timer == nil && !p.finished {
		p.timer = time.AfterFunc(tickInterval, p.tick)
	}
}

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = nil
	if p.finished {
		return
	}
	p.release(func(s subject) bool {
		return p.pending[s] == 0 && time.Since(p.messages[s].lastHeard) >= settleTime
	})
	animated := p.screen.live && !p.options.Quiet
	if animated {
		p.screen.setStatus(p.status())
	}
	if len(p.held) > 0 || animated && len(p.running) > 0 {
		p.tickLater()
	}
}

// status names the action that has run longest, since that is what one waits for.
func (p *Progress) status() string {
	line := p.counter() + time.Since(p.begun).Truncate(time.Second).String()
	if len(p.running) > 0 {
		line += "  " + p.describe(p.running[0])
	}
	if len(p.running) > 1 {
		line += fmt.Sprintf(" and %d more", len(p.running)-1)
	}
	return line
}

// release shows the held diagnostics of the subjects that are ready.
func (p *Progress) release(ready func(subject) bool) {
	p.held = slices.DeleteFunc(p.held, func(s subject) bool {
		if !ready(s) {
			return false
		}
		p.messages[s].show(p.screen, s, p.options.Launcher)
		return true
	})
}
