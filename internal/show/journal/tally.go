package journal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Result says how a compile or link was served.
type Result string

// The results name counters of `cache stats`, so their text is fixed.
const (
	Hit           Result = "hit"            // nothing ran
	Split         Result = "split"          // some of it ran, and device code arch by arch
	Whole         Result = "whole"          // it ran as one: host code, or a driver that cannot be split
	PassedThrough Result = "passed through" // the compiler ran it, uncached
	Failed        Result = "failed"
)

// CounterPrefix starts the cache's counter of each Result.
const CounterPrefix = "command: "

// Result judges a command by its own actions: those that it shares with others prove nothing.
func (c Command) Result() Result {
	var ran, perArch bool
	for _, r := range c.Records {
		c.Failed = c.Failed || r.Status == runner.Failed
		if !r.Kind.Shared() && r.Kind != runner.Verify {
			ran, perArch = ran || r.Status == runner.Ran, perArch || r.Arch != ""
		}
	}
	switch {
	case c.Failed:
		return Failed
	case c.PassedThrough != "":
		return PassedThrough
	case !ran:
		return Hit
	case perArch:
		return Split
	}
	return Whole
}

// CommandsOf sorts the records of a manifest's build into its compiles and links.
func CommandsOf(records []*runner.Record) []Command {
	commands := make([]Command, 0, len(records))
	position := make(map[[3]string]int, len(records))
	for _, r := range records {
		subject := [3]string{r.Vendor, r.Target, r.Subject}
		at, seen := position[subject]
		if !seen {
			at = len(commands)
			position[subject], commands = at, append(commands, Command{})
		}
		c := &commands[at]
		c.Records = append(c.Records, r)
		switch r.Kind {
		case runner.Preprocess, runner.FrontEnd, runner.Compile, runner.WholeDriver:
			c.Kind = cmp.Or(c.Kind, runner.Compile)
		case runner.Link:
			c.Kind = runner.Link
		}
	}
	return slices.DeleteFunc(commands, func(c Command) bool { return c.Kind == "" })
}

// Tally counts the commands of a build.
type Tally struct {
	Compiles     Counts  `json:"compiles"`
	Links        Counts  `json:"links"`
	SecondsSaved float64 `json:"seconds_saved"` // what the actions that hit took when they ran
}

// Counts are by Result. They add up to Total.
type Counts struct {
	Total         int            `json:"total"`
	Hits          int            `json:"hits"`
	Split         int            `json:"split"`
	Whole         int            `json:"whole"`
	Failed        int            `json:"failed"`
	PassedThrough map[string]int `json:"passed_through"` // by reason
}

// Count tallies commands.
func Count(commands []Command) Tally {
	t := Tally{Compiles: Counts{PassedThrough: map[string]int{}}, Links: Counts{PassedThrough: map[string]int{}}}
	for _, c := range commands {
		if counts := (map[runner.Kind]*Counts{runner.Compile: &t.Compiles, runner.Link: &t.Links})[c.Kind]; counts != nil {
			counts.add(c)
			t.SecondsSaved += c.Saved.Seconds()
		}
	}
	return t
}

func (n *Counts) add(c Command) {
	n.Total++
	switch c.Result() {
	case Hit:
		n.Hits++
	case Split:
		n.Split++
	case Whole:
		n.Whole++
	case Failed:
		n.Failed++
	case PassedThrough:
		n.PassedThrough[c.PassedThrough]++
	}
}

// String is empty if there was no command, and else like
// "12 compiles (9 hits, 2 split, 1 passed through: unmodelled option), 1 link (1 hit); the cache saved 41.0 s of work".
func (t Tally) String() string {
	text := strings.Join(slices.DeleteFunc([]string{t.Compiles.describe("compile"), t.Links.describe("link")}, isEmpty), ", ")
	if saved := time.Duration(t.SecondsSaved * float64(time.Second)); saved >= time.Minute {
		text += fmt.Sprintf("; the cache saved %.1f min of work", saved.Minutes())
	} else if saved >= time.Second/20 {
		text += fmt.Sprintf("; the cache saved %.1f s of work", saved.Seconds())
	}
	return text
}

func isEmpty(text string) bool { return text == "" }

func (n Counts) describe(noun string) string {
	if n.Total == 0 {
		return ""
	}
	parts := []string{english.Plural(n.Hits, "hit", "")}
	add := func(count int, what string) {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", what))
		}
	}
	add(n.Split, string(Split))
	add(n.Whole, string(Whole))
	add(n.Failed, string(Failed))
	for _, reason := range slices.Sorted(maps.Keys(n.PassedThrough)) {
		add(n.PassedThrough[reason], string(PassedThrough)+": "+reason)
	}
	return fmt.Sprintf("%s (%s)", english.Plural(n.Total, noun, ""), strings.Join(parts, ", "))
}
