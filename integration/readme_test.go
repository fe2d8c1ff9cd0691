package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestTheReadmesFirstScreenWorksAsTyped(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(testenv.Repository("README.md"))
	require.NoError(t, err)
	firstScreen, _, _ := strings.Cut(string(readme), "\n## ")
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(firstScreen, -1)
	require.Len(t, blocks, 3)
	install, start, manifest := blocks[0][1], blocks[1][1], blocks[2][1]

	// GO=true spares compiling hipbuild again, which the test of the packages does.
	p := testenv.FromMap(t, nil, testenv.SharedCache(), testenv.Env("MAKEFLAGS=GO=true"))
	p.Env = append(p.Env, "PREFIX="+p.Path("prefix"), "PATH="+p.Path("prefix/bin")+":"+os.Getenv("PATH"))
	p.MustExec("cp", "-R", testenv.Repository("Makefile"), testenv.Repository("scripts"), testenv.Repository("examples"), ".")
	p.MustExec("install", "-D", testenv.Binary(t), "bin/hipbuild")
	p.MustExec("sh", "-ec", install)
	assert.FileExists(t, p.Path("examples/md/build/release/bin/md"))
	assert.FileExists(t, p.Path("prefix/bin/hipbuild"))

	p.Env = append(p.Env, "CUDA_VISIBLE_DEVICES=-1", "ROCR_VISIBLE_DEVICES=") // the same end on every machine
	typed := p.Exec("sh", "-ec", start)
	assert.Contains(t, typed.Stderr, "hello: no usable GPU", "only the last line fails, in the program itself")
	assert.Regexp(t, `(?s)MI210.*: ok.*A100.*: ok`, typed.Stdout)
	assert.Equal(t, strings.TrimSpace(manifest), strings.TrimSpace(p.Read("hello/hipbuild.toml")))
}
