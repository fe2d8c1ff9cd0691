package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newCacheCommand() *cobra.Command {
	command := &cobra.Command{Use: "cache", Short: "Show, trim, check or empty the cache"}
	command.AddCommand(newCacheStatsCommand(), newCacheTrimCommand(), newCacheVerifyCommand(), newCacheClearCommand(), newCacheKeygenCommand())
	command.AddCommand(&cobra.Command{Use: cacheconfig.RelayCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		return cache.ServeRelay(command.Context())
	}})
	return command
}

// cacheSubcommand opens the cache that a build in this folder would use.
func cacheSubcommand(use, short string, run func(*cobra.Command, *cache.Cache, cache.Options) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		options, err := cacheconfig.ForFolder(".")
		if err != nil {
			return err
		}
		c, err := cache.Open(options)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(command, c, options)
	}}
}

type cacheReport struct {
	Version int    `json:"version"`
	Dir     string `json:"dir"`
	Remote  string `json:"remote,omitempty"`
	cache.Stats
}

func newCacheStatsCommand() *cobra.Command {
	var asJSON bool
	command := cacheSubcommand("stats", "Show the cache's size and counters", func(command *cobra.Command, c *cache.Cache, options cache.Options) (err error) {
		report := cacheReport{Version: 1, Dir: c.Dir()}
		if options.Remote != "" {
			report.Remote, _ = cache.DescribeRemote(options.Remote)
		}
		if report.Stats, err = c.Stats(); err != nil {
			return err
		}
		if asJSON {
			return printJSON(command.OutOrStdout(), report)
		}
		return report.print(command.OutOrStdout())
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (r cacheReport) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "folder\t%s\n", r.Dir)
	if r.Remote != "" {
		fmt.Fprintf(table, "remote\t%s\n", r.Remote)
	}
	fmt.Fprintf(table, "size\t%s of %s\n", diag.FormatSize(r.Bytes), diag.FormatSize(r.MaxBytes))
	fmt.Fprintf(table, "entries\t%d\nblobs\t%d\n", r.Entries, r.Blobs)
	// Not from the actions: those that compiles share would give an empty cache hits.
	var commands int64
	for name, count := range r.Counters {
		if strings.HasPrefix(name, journal.CounterPrefix) {
			commands += count
		}
	}
	if hits := r.Counters[journal.CounterPrefix+string(journal.Hit)]; commands > 0 {
		fmt.Fprintf(table, "hit rate\t%.1f%% (%d of %d compiles and links)\n", 100*float64(hits)/float64(commands), hits, commands)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Counters)) {
		value := strconv.FormatInt(r.Counters[name], 10)
		if strings.HasPrefix(name, "remote: bytes") {
			value = diag.FormatSize(r.Counters[name])
		}
		if name == "hit" || name == "miss" {
			name = "action: " + name
		}
		fmt.Fprintf(table, "%s\t%s\n", name, value)
	}
	return table.Flush()
}

func newCacheTrimCommand() *cobra.Command {
	var maxSize string
	command := cacheSubcommand("trim", "Remove what was used least recently, down to the size limit", func(command *cobra.Command, c *cache.Cache, options cache.Options) (err error) {
		limit := options.MaxSize
		if command.Flags().Changed("max-size") {
			if limit, err = diag.ParseSize(maxSize); err != nil {
				return diag.Usagef("--max-size: %v", err)
			}
		}
		removed, err := c.Trim(limit)
		fmt.Fprintln(command.OutOrStdout(), "removed", describeAmount(removed))
		return err
	})
	command.Flags().StringVar(&maxSize, "max-size", "", "trim to `SIZE`, such as 5GiB, instead")
	return command
}

func newCacheVerifyCommand() *cobra.Command {
	return cacheSubcommand("verify", "Check all that is stored; remove what is damaged, and then exit 1", func(command *cobra.Command, c *cache.Cache, _ cache.Options) error {
		sound, damaged, err := c.Verify(command.Context())
		fmt.Fprintf(command.OutOrStdout(), "sound: %s\ndamaged: %s\n", describeAmount(sound), describeAmount(damaged))
		if err == nil && damaged != (cache.Amount{}) {
			return errors.New("the cache held damaged files; they are removed, and builds will make them again")
		}
		return err
	})
}

func newCacheClearCommand() *cobra.Command {
	return cacheSubcommand("clear", "Empty the cache and set its counters to zero", func(command *cobra.Command, c *cache.Cache, _ cache.Options) error {
		removed, err := c.Clear()
		fmt.Fprintln(command.OutOrStdout(), "removed", describeAmount(removed))
		return err
	})
}

func newCacheKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "keygen NAME FILE", Short: "Write a secret key for signing remote results to FILE, and print its public key",
		Example: "  hipbuild cache keygen ci-1 ~/ci-1.key", Args: cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			secret, public, err := cache.GenerateKey(args[0])
			if err != nil {
				return diag.Usagef("%v", err)
			}
			file, err := os.OpenFile(args[1], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(file, secret)
			if err = errors.Join(err, file.Close()); err != nil {
				_ = os.Remove(args[1])
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), public)
			return err
		},
	}
}

func describeAmount(a cache.Amount) string {
	return fmt.Sprintf("%s and %s (%s)", english.Plural(a.Entries, "entry", "entries"), english.Plural(a.Blobs, "blob", ""), diag.FormatSize(a.Bytes))
}
