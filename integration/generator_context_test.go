package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestGeneratorFollowsOurVariablesAndTimes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, variable, want string }{
		"a variable with our prefix": {"env | grep _FLAVOUR", "HIPBUILD_FLAVOUR=sweet", "sweet"},
		"a setting":                  {"echo jobs=$HIPBUILD_JOBS", "HIPBUILD_JOBS=3", "jobs=3"},
		"a file's time":              {"ls -l --full-time in", "", "1999"},
		"the time of a file read":    {"cat in; date -r in", "", "1999"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.FromMap(t, scriptGenerator("("+c.script+"; true) >out"))
			p.Build("out")
			assert.True(t, p.Build("out").UpToDate)
			if c.variable != "" {
				p.Env = append(p.Env, c.variable)
			} else {
				p.MustExec("touch", "-d", "1999-06-01", "in")
			}
			p.Build("out")
			assert.Contains(t, p.Read("out"), c.want)
		})
	}
}

func TestGeneratorFollowsItsFoldersName(t *testing.T) {
	t.Parallel()
	project := scriptGenerator("basename $PWD | tr a-z A-Z >out")
	first := testenv.FromMap(t, project)
	second := testenv.FromMap(t, project, testenv.CacheOf(first), testenv.Folder("other"))
	first.Build("out")
	second.Build("out")
	assert.Equal(t, "OTHER\n", second.Read("out"))
}
