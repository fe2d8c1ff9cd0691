package ui

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

const (
	bold   = "\x1b[1m"
	red    = "\x1b[1;31m"
	green  = "\x1b[1;32m"
	yellow = "\x1b[1;33m"
	cyan   = "\x1b[1;36m"
	plain  = "\x1b[0m"
	erase  = "\r\x1b[K"

	defaultColumns = 80
)

// screen writes lines, on a terminal above a status line that it redraws.
type screen struct {
	w      io.Writer
	fd     int
	live   bool
	colour bool
	status string
}

func newScreen(w io.Writer, o Options) *screen {
	s := &screen{w: w, colour: o.Colour}
	if file, ok := w.(*os.File); ok {
		s.fd = int(file.Fd())
		capable := term.IsTerminal(s.fd) && os.Getenv("TERM") != "dumb"
		s.live = capable && os.Getenv("CI") == ""
		s.colour = o.Colour || capable && os.Getenv("NO_COLOR") == ""
	}
	return s
}

// print writes whole lines at once, so that parallel launchers do not mix theirs.
func (s *screen) print(text string) {
	if !s.colour {
		text = stripColour(text)
	} else if strings.Contains(text, "\x1b") {
		text = strings.TrimSuffix(text, "\n") + plain
	}
	text = strings.TrimSuffix(text, "\n") + "\n"
	if s.status != "" {
		text = erase + text + s.status
	}
	_, _ = io.WriteString(s.w, text)
}

func (s *screen) setStatus(line string) {
	if line == "" && s.status == "" {
		return
	}
	columns, _, err := term.GetSize(s.fd)
	if err != nil || columns <= 0 {
		columns = defaultColumns
	}
	// A line that wraps cannot be erased.
	if line = clip(line, columns-1); line != s.status {
		s.status = line
		_, _ = io.WriteString(s.w, erase+line)
	}
}

func (s *screen) paint(colour, text string) string {
	if !s.colour {
		return text
	}
	return colour + text + plain
}

func clip(line string, columns int) string {
	for i, r := range line {
		columns--
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns--
		}
		if columns < 0 {
			return line[:i]
		}
	}
	return line
}

// stripColour removes control sequences: ESC, "[", parameters and a letter.
func stripColour(text string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "\x1b[")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		text = strings.TrimLeft(after, "0123456789;:")
		text = text[min(1, len(text)):]
	}
}
