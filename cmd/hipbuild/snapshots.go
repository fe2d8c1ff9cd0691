package main

import (
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

type snapshotEntry struct {
	PID         int     `json:"pid"`
	Bytes       int64   `json:"bytes"`
	IdleSeconds float64 `json:"idle_seconds"`
	Description string  `json:"description"`
}

func newSnapshotsCommand() *cobra.Command {
	var asJSON bool
	list := snapshotsSubcommand("list", "List the paused compilers", func(command *cobra.Command, pool *snapshot.Pool) error {
		entries := []snapshotEntry{}
		for _, s := range pool.List() {
			entries = append(entries, snapshotEntry{s.PID, s.Memory, time.Since(s.Used).Seconds(), s.Description})
		}
		if asJSON {
			return printJSON(command.OutOrStdout(), map[string]any{"version": 1, "snapshots": entries})
		}
		table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "PID\tMEMORY\tIDLE\tCOMPILER")
		for _, e := range entries {
			fmt.Fprintf(table, "%d\t%s\t%.0f s\t%s\n", e.PID, diag.FormatSize(e.Bytes), e.IdleSeconds, e.Description)
		}
		return table.Flush()
	})
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	stop := snapshotsSubcommand("stop", "End the paused compilers; builds that are running go on", func(command *cobra.Command, pool *snapshot.Pool) error {
		_, err := fmt.Fprintln(command.OutOrStdout(), "stopped", english.Plural(len(pool.Stop()), "snapshot", ""))
		return err
	})
	command := &cobra.Command{Use: "snapshots", Short: "List or stop the compilers that are paused after shared headers"}
	command.AddCommand(list, stop)
	return command
}

func snapshotsSubcommand(use, short string, run func(*cobra.Command, *snapshot.Pool) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		pool, err := snapshot.Open()
		if err != nil {
			return err
		}
		return run(command, pool)
	}}
}
