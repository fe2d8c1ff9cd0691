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

func TestTheDocumentedPipelinesWorkWithTheDocumentedServer(t *testing.T) {
	t.Parallel()
	page := func(name string) string {
		text, err := os.ReadFile(testenv.Repository("docs", name))
		require.NoError(t, err)
		return string(text)
	}
	writers := testenv.FromMap(t, map[string]string{"writers": "ci:{PLAIN}password\n"}).Path("writers")
	protection := regexp.MustCompile(`(?s)limit_except.*?}`).FindString(page("cache.md"))
	require.NotEmpty(t, protection)
	nginx := testenv.StartNginx(t, strings.Replace(protection, "/etc/nginx/cache-writers", writers, 1))

	github, gitlab, _ := strings.Cut(page("ci.md"), "## GitLab")
	for _, job := range []struct {
		pipeline, counter string
		env               testenv.Option
	}{
		{github, "remote: entries uploaded", testenv.Env("HIPBUILD_REMOTE_CACHE_READ_ONLY=false", "HIPBUILD_REMOTE_CACHE_USER=ci", "HIPBUILD_REMOTE_CACHE_PASSWORD=password")},
		{gitlab, "remote: entries fetched", testenv.Env("HIPBUILD_REMOTE_CACHE_READ_ONLY=true")},
	} {
		p := testenv.New(t, sumProject, remoteCache(nginx.URL+"/hip"), job.env)
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"test = true\n")
		for _, command := range regexp.MustCompile(`- (?:run: )?hipbuild (.*)`).FindAllStringSubmatch(job.pipeline, -1) {
			assert.Empty(t, linesAbout(p.MustRun(strings.Fields(command[1])...), "remote cache"))
		}
		assert.Contains(t, p.Read("junit.xml"), "<testcase")
		assert.FileExists(t, p.Path("report.html"))
		assert.Positive(t, cacheStatsOf(t, p).Counters[job.counter])
	}
}
