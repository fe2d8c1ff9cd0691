package integration

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// freshClone commits a copy of the working tree, so that uncommitted changes are tested too.
func freshClone(t *testing.T) (clone *testenv.Project, commit string) {
	clone = testenv.FromMap(t, nil)
	git := func(args ...string) string {
		identity := []string{"-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"}
		return strings.TrimSpace(clone.MustExec("git", append(identity, args...)...).Stdout)
	}
	git("init", "-q")
	git("--work-tree="+testenv.Repository(), "add", "-A")
	git("commit", "-q", "--no-verify", "-m", "Snapshot")
	git("reset", "-q", "--hard")
	return clone, git("rev-parse", "HEAD")
}

func TestInstalledHipbuildNeedsNoCheckout(t *testing.T) {
	t.Parallel()
	clone, commit := freshClone(t)
	root := testenv.FromMap(t, map[string]string{"deb/var/lib/dpkg/status": "", "deb/var/lib/dpkg/updates/.keep": ""})
	clone.Env = []string{"GOBIN=" + root.Path("go/bin"), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=auto", "DIST_GOFLAGS="}
	clone.MustExec("go", "install", "./cmd/hipbuild")
	clone.MustExec("scripts/dist.sh", runtime.GOARCH)
	only := func(pattern string) string {
		matches, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.Len(t, matches, 1, pattern)
		return matches[0]
	}
	root.MustExec("tar", "-xf", only(clone.Path("dist/*.tar.gz")))
	root.MustExec("env", "PATH=/usr/sbin:/usr/bin", "dpkg", "--root="+root.Path("deb"), "--log="+os.DevNull,
		"--force-not-root", "--install", only(clone.Path("dist/*.deb")))
	clone.Remove(".")

	for _, prefix := range []string{root.Path("deb/usr"), only(root.Path("hipbuild-*"))} {
		assert.NotContains(t, root.MustExec("readelf", "-l", prefix+"/bin/hipbuild").Stdout, "INTERP", "it is static")
		assert.FileExists(t, prefix+"/share/zsh/vendor-completions/_hipbuild")
		assert.FileExists(t, prefix+"/share/fish/vendor_completions.d/hipbuild.fish")
		root.MustExec("bash", "-c", `. "$0" && complete -p hipbuild`, prefix+"/share/bash-completion/completions/hipbuild")
		page := root.MustExec("bash", "-c", `zcat "$0" | groff -man -Tascii -P-cbou -ww`, prefix+"/share/man/man1/hipbuild.1.gz")
		assert.Empty(t, page.Stderr)
		assert.Regexp(t, `(?s)hipbuild build.*--gpus.*hipbuild cache trim.*EXIT STATUS`, page.Stdout)
	}
	for _, prefix := range []string{"deb/usr", "go"} {
		hipbuild := root.Path(prefix, "bin/hipbuild")
		assert.Contains(t, root.MustExec(hipbuild, "--version").Stdout, commit)
		example := testenv.FromDir(t, root.Path("deb/usr/share/doc/hipbuild/examples/md"), testenv.SharedCache())
		example.MustExec(hipbuild, "build")
		example.MustExec(hipbuild, "verify", "build/release/bin/md", "--gpus", "mi210,a100")
	}
}
