package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestOneBuildOfLocalHitsFillsANewBucket(t *testing.T) {
	t.Parallel()
	minio := testenv.StartMinIO(t)
	bucket := append(minio.Env(), "HIPBUILD_REMOTE_CACHE=s3://team/hip", "AWS_ACCESS_KEY_ID="+testenv.MinIOKey, "AWS_SECRET_ACCESS_KEY="+testenv.MinIOSecret)
	ci := testenv.New(t, scaleProject)
	ci.Build("--gpus", "gfx90a,gfx942")
	ci.Write("plain.c", "int plain;\n")
	ci.MustRun("launch", "gcc", "-c", "plain.c")
	ci.Env = append(ci.Env, bucket...)
	assert.Empty(t, ci.Build("--gpus", "gfx90a,gfx942").Ran())
	assert.Empty(t, ci.MustRun("launch", "gcc", "-c", "plain.c").Stderr)

	laptop := testenv.New(t, scaleProject, testenv.Env(bucket...))
	laptop.Write("plain.c", "int plain;\n")
	laptop.MustRun("launch", "gcc", "-c", "plain.c")
	assert.Empty(t, laptop.Build("--gpus", "gfx90a,gfx942").Ran())
	assert.Zero(t, cacheStatsOf(t, laptop).Counters["miss"])
	for _, action := range laptop.Build("--gpus", "gfx90a").Ran() {
		assert.Empty(t, action.Arch, "%s ran, though CI had it as a step of a hit", action.Kind)
	}
	assert.Empty(t, laptop.Exec("grep", "-rl", testenv.MinIOSecret, ".", laptop.Cache).Stdout)
}

func TestAReaderWithTrustedKeysBuildsWhatCIDidNotSign(t *testing.T) {
	t.Parallel()
	nginx := testenv.StartNginx(t, "")
	keyFile := filepath.Join(t.TempDir(), "ci.key")
	ci := testenv.New(t, sumProject, remoteCache(nginx.URL), testenv.Env("HIPBUILD_REMOTE_CACHE_SIGNING_KEY_FILE="+keyFile))
	public := strings.TrimSpace(ci.MustRun("cache", "keygen", "ci-1", keyFile).Stdout)
	secret, err := os.ReadFile(keyFile)
	require.NoError(t, err)
	assert.Contains(t, ci.Run("cache", "keygen", "ci-2", keyFile).Stderr, "exists")
	keys := "[cache]\nremote-trusted-keys = ['" + public + "']\n"

	testenv.New(t, sumProject, remoteCache(nginx.URL)).Build()
	laptop := testenv.New(t, sumProject, remoteCache(nginx.URL))
	assert.Empty(t, laptop.Build().Ran("compile"))
	laptop.MustRun("launch", "gcc", "-c", "a.c")
	laptop.Write("hipbuild.toml", laptop.Read("hipbuild.toml")+keys)
	report := laptop.Build()
	assert.Len(t, report.Ran("compile"), 3, "what it had fetched before counts no more")
	require.Len(t, linesAbout(report.Result, "remote cache"), 1)
	assert.Contains(t, report.Stderr, "not signed by a trusted key")
	requireSum(t, laptop, 42)

	laptop.Write("hipbuild.toml", laptop.Read("hipbuild.toml")+"being edited")
	hits := cacheStatsOf(t, testenv.New(t, sumProject, testenv.CacheOf(laptop))).Counters["hit"]
	laptop.MustRun("launch", "gcc", "-c", "a.c")
	assert.Equal(t, hits, cacheStatsOf(t, testenv.New(t, sumProject, testenv.CacheOf(laptop))).Counters["hit"], "a broken manifest does not drop the keys")

	ci.Build()
	colleague := testenv.New(t, sumProject, remoteCache(nginx.URL), testenv.Env("HIPBUILD_REMOTE_CACHE_TRUSTED_KEYS="))
	colleague.Write("hipbuild.toml", colleague.Read("hipbuild.toml")+keys)
	report = colleague.Build()
	assert.Empty(t, report.Ran())
	assert.Empty(t, linesAbout(report.Result, "remote cache"))
	requireSum(t, colleague, 42)
	assert.Empty(t, ci.Exec("grep", "-rlF", string(secret[5:40]), ".", ci.Cache, nginx.Dir).Stdout)
}
