package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// explainBadUsage replaces cobra's words for a wrong command line, and keeps it
// from answering a misspelt subcommand with help and status 0.
func explainBadUsage(command *cobra.Command) {
	for _, child := range command.Commands() {
		explainBadUsage(child)
	}
	switch check := command.Args; {
	case command.HasSubCommands() && !command.Runnable():
		command.Args = refuseSubcommand
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	case check != nil:
		command.Args = func(command *cobra.Command, args []string) error {
			if check(command, args) == nil {
				return nil
			}
			for i, arg := range args {
				if check(command, args[:i]) == nil && check(command, args[:i+1]) != nil {
					return fmt.Errorf("unexpected argument %q\nUsage: %s", arg, command.UseLine())
				}
			}
			return fmt.Errorf("an argument is missing\nUsage: %s", command.UseLine())
		}
	}
}

func refuseSubcommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	names := subcommandsOf(group)
	if group.Flags().Lookup(args[0]) != nil {
		names = []string{"--" + args[0]} // as in "hipbuild version"
	}
	return unknown("command", args[0], names)
}

func subcommandsOf(group *cobra.Command) (names []string) {
	for _, child := range group.Commands() {
		if !child.Hidden {
			names = append(names, child.Name())
		}
	}
	return names
}

func newHelpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Show a command's flags",
		ValidArgsFunction: func(help *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			topic, _, _ := help.Root().Find(args)
			return subcommandsOf(topic), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(help *cobra.Command, args []string) error {
			topic, rest, _ := help.Root().Find(args)
			if len(rest) > 0 {
				return diag.Usage(refuseSubcommand(topic, rest))
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

// explainBadFlag adds a guess at what was meant to the error for an unknown flag.
func explainBadFlag(command *cobra.Command, err error) error {
	var absent *pflag.NotExistError
	if !errors.As(err, &absent) {
		return err
	}
	name, letters := absent.GetSpecifiedName(), absent.GetSpecifiedShortnames()
	typed := "--" + name
	if letters != "" {
		typed = "-" + letters
	}
	if slices.ContainsFunc(command.Commands(), func(child *cobra.Command) bool { return slices.Contains(flagsOf(child), typed) }) {
		return fmt.Errorf("%s goes after the name of the command", typed)
	}
	var known []string
	if len(typed) > len("-x") { // any one letter is close to any other
		known = flagsOf(command)
	}
	err = unknown("flag", typed, known)
	if strings.Contains(command.Use, "[-- ARG...]") {
		return fmt.Errorf("%w\nThe program's own arguments go after --", err)
	}
	return err
}

func flagsOf(command *cobra.Command) (spellings []string) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if spellings = append(spellings, "--"+flag.Name); flag.Shorthand != "" {
			spellings = append(spellings, "-"+flag.Shorthand)
		}
	})
	return spellings
}

func unknown(what, word string, known []string) error {
	if closest := diag.Closest(word, known); closest != "" {
		return fmt.Errorf("unknown %s %q; did you mean %q?", what, word, closest)
	}
	return fmt.Errorf("unknown %s %q", what, word)
}
