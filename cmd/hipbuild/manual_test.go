package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/manifest"
)

const checkout = "../.."

var fencedBlock = regexp.MustCompile("(?sm)^ *```(\\w*)\n(.*?)^ *```")

// manual returns the text of each page by its path in the checkout.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"README.md", "CONTRIBUTING.md", "docs/*.md", "examples/*/README.md"} {
		paths, err := filepath.Glob(filepath.Join(checkout, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			pages[strings.TrimPrefix(path, checkout+"/")] = string(text)
		}
	}
	return pages
}

func TestEveryManifestInTheManualLoads(t *testing.T) {
	dir, loaded := t.TempDir(), 0
	require.NoError(t, os.WriteFile(filepath.Join(dir, "CMakeLists.txt"), nil, 0o666))
	path := filepath.Join(dir, manifest.FileName)
	for name, text := range manual(t) {
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			if block[1] != "toml" {
				continue
			}
			example := block[2]
			if !strings.Contains(example, "[target.") && !strings.Contains(example, "[cmake") {
				example += "[cmake]\n" // a manifest needs something to build
			}
			require.NoError(t, os.WriteFile(path, []byte(example), 0o666))
			_, err := manifest.Load(path, manifest.Options{LookupEnv: func(string) (string, bool) { return "/opt", true }})
			assert.NoError(t, err, name)
			loaded++
		}
	}
	assert.Greater(t, loaded, 10)
}

// commandLines finds the arguments of each hipbuild command in a page's code, inline or in blocks.
func commandLines(page string) (lines []string) {
	var code []string
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if slices.Contains([]string{"sh", "console", "yaml"}, block[1]) {
			code = append(code, regexp.MustCompile(`(?m)(^| )#.*`).ReplaceAllString(block[2], ""))
		}
	}
	for _, match := range regexp.MustCompile("(?m)^ {4,}(\\S.*)|`([^`\n]+)`").FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		code = append(code, match[1]+match[2])
	}
	command := regexp.MustCompile(`(?m)(?:^|[ ("])hipbuild ((?:\$\([^)]*\)|[^\n"|;&>)])+)`)
	for _, match := range command.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
		lines = append(lines, match[1])
	}
	return lines
}

// parseLine reads a command line as hipbuild would, and runs nothing.
func parseLine(line string) error {
	line = regexp.MustCompile(`\$\([^)]*\)`).ReplaceAllString(line, "x")
	args, err := shlex.Split(strings.NewReplacer("[", "", "]", "").Replace(line))
	if err != nil {
		return err
	}
	root := newRootCommand()
	root.InitDefaultHelpCmd()
	command, rest, err := root.Traverse(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil || !command.HasSubCommands() {
		return err
	}
	return refuseSubcommand(command, command.Flags().Args())
}

func visitCommands(command *cobra.Command, visit func(*cobra.Command)) {
	if !command.Hidden && command.Name() != "completion" { // which is cobra's own
		visit(command)
		for _, child := range command.Commands() {
			visitCommands(child, visit)
		}
	}
}

func TestEveryCommandLineInTheManualAndTheHelpIsReal(t *testing.T) {
	for _, wrong := range []string{"biuld", "build --gpu x", "cache empty"} {
		lines := commandLines("```sh\ncd x && hipbuild " + wrong + "\n```\n")
		require.Equal(t, []string{wrong}, lines)
		require.Error(t, parseLine(wrong))
	}
	pages, parsed := manual(t), 0
	visitCommands(newRootCommand(), func(command *cobra.Command) {
		pages[command.CommandPath()+" --help"] = "```sh\n" + command.Example + "\n```\n"
	})
	for name, text := range pages {
		for _, line := range commandLines(text) {
			assert.NoError(t, parseLine(line), "%s: hipbuild %s", name, line)
			parsed++
		}
	}
	assert.Greater(t, parsed, 80)
}

func TestEveryCommandAndFlagIsInTheManual(t *testing.T) {
	pages := manual(t)
	visitCommands(newRootCommand(), func(command *cobra.Command) {
		name := strings.TrimPrefix(command.CommandPath(), "hipbuild ")
		mention := regexp.MustCompile("(`|hipbuild )" + name + "[` \n]")
		assert.True(t, command.HasSubCommands() || mention.MatchString(pages["docs/commands.md"]), "docs/commands.md lacks %q", name)
		var about string
		for _, text := range pages {
			if mention.MatchString(text) {
				about += text
			}
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			spellings := "--" + flag.Name
			if flag.Shorthand != "" {
				spellings += "|-" + flag.Shorthand
			}
			assert.True(t, regexp.MustCompile("[`\\[ ]("+spellings+")[`\\] \n]").MatchString(about), "no page about %q has --%s", name, flag.Name)
		})
	})
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages := manual(t)
	anchors := func(page string) (all []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
			all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
		return all
	}
	for name, text := range pages {
		if strings.HasPrefix(name, "docs/") {
			assert.True(t, strings.Contains(pages["README.md"], "]("+name+") |"), "the README's table lacks %s", name)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			_, err := os.Stat(filepath.Join(checkout, target))
			if assert.NoError(t, err, name) && link[2] != "" {
				assert.Contains(t, anchors(pages[target]), link[2], "%s links to %s", name, target)
			}
		}
	}
}
