package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manSection is a list of terms, each with its meaning, that follows the commands.
type manSection struct {
	Title string
	Terms [][2]string
}

// renderManPage returns one page for root and its commands, in roff. cobra/doc would
// write a page per command, and link a Markdown parser into every start of hipbuild.
func renderManPage(root *cobra.Command, description string, sections ...manSection) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n", strings.ToUpper(root.Name()), root.Name(), escapeRoff(root.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B %s\nCOMMAND [flags]\n.SH DESCRIPTION\n%s\n.SH OPTIONS\n", root.Name(), escapeRoff(description))
	writeFlags(&page, root)
	page.WriteString(".SH COMMANDS\n")
	writeCommands(&page, root)
	for _, section := range sections {
		fmt.Fprintf(&page, ".SH %s\n", section.Title)
		for _, term := range section.Terms {
			writeTerm(&page, term[0], term[1])
		}
	}
	return page.String()
}

func writeCommands(page *strings.Builder, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if !command.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(page, ".SS\n%s\n%s.\n", escapeRoff(parent.CommandPath()+" "+command.Use), escapeRoff(strings.TrimSuffix(command.Short, ".")))
		if command.Name() == "completion" { // cobra's own, whose help is a page per shell
			continue
		}
		if command.Long != "" {
			fmt.Fprintf(page, ".PP\n%s\n", escapeRoff(command.Long))
		}
		writeFlags(page, command)
		if command.Example != "" {
			fmt.Fprintf(page, ".PP\n.nf\n%s\n.fi\n", escapeRoff(command.Example))
		}
		writeCommands(page, command)
	}
}

func writeFlags(page *strings.Builder, command *cobra.Command) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		term := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.Shorthand != "" {
			term = "-" + flag.Shorthand + ", " + term
		}
		writeTerm(page, term, usage)
	})
}

func writeTerm(page *strings.Builder, term, meaning string) {
	fmt.Fprintf(page, ".TP\n\\fB%s\\fR\n%s\n", escapeRoff(term), escapeRoff(meaning))
}

// escapeRoff keeps text from being read as a request, and hyphens fit to be pasted into a shell.
func escapeRoff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`).Replace(strings.TrimRight(text, "\n"))
	return strings.ReplaceAll("\n"+text, "\n.", "\n\\&.")[1:]
}
