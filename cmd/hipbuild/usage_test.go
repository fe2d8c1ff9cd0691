package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongCommandLinesSayWhatToTypeInstead(t *testing.T) {
	t.Setenv("HIPBUILD_CACHE_DIR", t.TempDir())
	stderr := os.Stderr
	t.Cleanup(func() { os.Stderr = stderr })
	for line, want := range map[string]string{
		"biuld":                          `unknown command "biuld"; did you mean "build"?`,
		"help biuld":                     `unknown command "biuld"; did you mean "build"?`,
		"cache stat":                     `unknown command "stat"; did you mean "stats"?`,
		"completion bsh":                 `did you mean "bash"?`,
		"build -gpus mi210":              `unknown flag "-gpus"; did you mean "--gpus"?`,
		"version":                        `did you mean "--version"?`,
		"build --gpu mi210":              `unknown flag "--gpu"; did you mean "--gpus"?`,
		"build -é":                       "unknown flag",
		"-é build":                       "unknown",
		"-v build":                       "-v goes after the name of the command",
		"--gpus mi210 build":             "--gpus goes after the name of the command",
		"run --steps 3":                  "own arguments go after --",
		"verify":                         "an argument is missing\nUsage: hipbuild verify FILE",
		"probe a b c":                    `unexpected argument "a"`,
		"jit get x --code . --gpu mi120": `--gpu: unknown GPU "mi120"`,
		"clean all":                      `unexpected argument "all"`,
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
		require.NoError(t, err)
		os.Stderr = file
		assert.Equal(t, 2, execute(strings.Fields(line)), line)
		require.NoError(t, file.Close())
		said, err := os.ReadFile(file.Name())
		require.NoError(t, err)
		assert.Contains(t, string(said), want, line)
	}
}
