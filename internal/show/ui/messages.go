package ui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const hostPass = "host"

// subject is a source or an output. All its passes share their diagnostics.
type subject struct{ vendor, target, name string }

// message is a diagnostic with the passes that gave it.
type message struct {
	text   string
	passes []string
	shown  int // how many of the passes have been named
}

type messageKey struct {
	text       string
	occurrence int // one pass may say the same thing twice
}

// messages merges what the passes of one subject say.
type messages struct {
	all        []*message
	byKey      map[messageKey]*message
	hints      []hint
	hintsShown int
	held       bool
	lastHeard  time.Time
}

func (m *messages) add(r *runner.Record) {
	if m.byKey == nil {
		m.byKey = map[messageKey]*message{}
	}
	m.held = true
	if h, ok := hintFor(r); ok && !slices.ContainsFunc(m.hints, func(other hint) bool { return other.cause == h.cause }) {
		m.hints = append(m.hints, h)
	}
	occurrences := map[[2]string]int{}
	for _, d := range split(r.Output) {
		pass := cmp.Or(r.Arch, d.pass, passOf(r))
		for i, line := range d.key {
			if r.Arch != "" && strings.HasPrefix(line, ">>> ") { // lld names a private file, which is named after the arch
				d.key[i] = strings.NewReplacer(r.Arch, "", strings.ReplaceAll(r.Arch, ":", "@"), "").Replace(line)
			}
		}
		key := messageKey{text: strings.Join(d.key, "\n")}
		if pass != "" { // otherwise the output may be that of several passes
			key.occurrence = occurrences[[2]string{pass, key.text}]
			occurrences[[2]string{pass, key.text}]++
		}
		merged := m.byKey[key]
		if merged == nil {
			merged = &message{text: strings.TrimSuffix(strings.Join(d.lines, ""), "\n") + "\n"}
			m.byKey[key] = merged
			m.all = append(m.all, merged)
		}
		if !slices.Contains(merged.passes, pass) {
			merged.passes = append(merged.passes, pass)
		}
	}
}

// passOf is a record's arch, or the host if it is a pass over a source, or else empty.
func passOf(r *runner.Record) string {
	if r.Arch == "" && isPass(r.Kind) {
		return hostPass
	}
	return r.Arch
}

// show prints what is new, under a heading wherever the passes change.
// With terse, a heading that would name no GPU is left out.
func (m *messages) show(to *screen, s subject, terse bool) {
	var out strings.Builder
	var heading string
	var late []string
	repeated := 0
	for _, msg := range m.all {
		switch {
		case msg.shown == 0:
			if next := headingOf(s, msg.passes); next != heading && (!terse || heading != "" || slices.ContainsFunc(msg.passes, isArch)) {
				heading = next
				out.WriteString(to.paint(bold, heading) + "\n")
			}
			out.WriteString(msg.text)
		case msg.shown < len(msg.passes):
			late = append(late, msg.passes[msg.shown:]...)
			repeated++
		}
		msg.shown = len(msg.passes)
	}
	if repeated > 0 {
		out.WriteString(to.paint(bold, headingOf(s, late)) + " " + count(repeated, "message") + " as above\n")
	}
	for ; m.hintsShown < len(m.hints); m.hintsShown++ {
		out.WriteString(m.hints[m.hintsShown].format(to))
	}
	if out.Len() > 0 {
		to.print(out.String())
	}
	m.held = false
}

func isArch(pass string) bool { return pass != "" && pass != hostPass }

func headingOf(s subject, passes []string) string {
	names := slices.DeleteFunc(slices.Clone(passes), func(pass string) bool { return !isArch(pass) })
	slices.Sort(names)
	names = slices.Compact(names)
	switch {
	case len(names) > 0 && slices.Contains(passes, hostPass):
		names = append(names, hostPass)
	case slices.Contains(passes, hostPass) && s.vendor != "":
		names = []string{s.vendor + " " + hostPass}
	case len(names) == 0 && s.vendor != "":
		names = []string{s.vendor}
	case len(names) == 0:
		return printable(s.name) + ":"
	}
	return printable(s.name) + " (" + strings.Join(names, ", ") + "):"
}
