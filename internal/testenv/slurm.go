package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Memory and a card are consumable resources here, and a job gets all of a
// node's, as at sites where careless steps run one at a time.
const slurmConf = `ClusterName=hipbuild
SlurmctldHost=%[2]s(127.0.0.1)
SlurmUser=%[3]s
SlurmdUser=%[3]s
GresTypes=card
AuthInfo=socket=%[1]s/munge.socket
StateSaveLocation=%[1]s
SlurmdSpoolDir=%[1]s/spool-%%n
SlurmctldPidFile=%[1]s/controller.pid
SlurmdPidFile=%[1]s/%%n.pid
PluginDir=%[4]s
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n1 Port=7001 NodeHostname=%[2]s NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000 Gres=card:1
NodeName=n2 Port=7002 NodeHostname=%[2]s NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000 Gres=card:1
NodeName=n3 Port=7003 NodeHostname=%[2]s NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000 Gres=card:1
PartitionName=build Nodes=ALL Default=YES
`

// Slurm is a real cluster of the nodes n1, n2 and n3, with two CPUs each. It
// lives in a network namespace that has only loopback.
type Slurm struct {
	// Env makes Slurm's commands reach this cluster.
	Env []string

	t      testing.TB
	dir    string
	enter  []string // runs a command in the cluster's network, with the right to mount
	demote []string // then runs one as this user again
	nodes  map[string]*exec.Cmd
}

// StartSlurm starts a cluster that ends with the test. It needs root or user namespaces.
func StartSlurm(t testing.TB) *Slurm {
	t.Helper()
	// munged wants a short path that anyone may search.
	dir, err := os.MkdirTemp("", "slurm")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o755))
	s := &Slurm{t: t, dir: dir, nodes: map[string]*exec.Cmd{}}
	s.Env = []string{"SLURM_CONF=" + s.path("slurm.conf"), "PATH=" + s.path("bin") + ":" + os.Getenv("PATH")}

	host, err := os.Hostname()
	require.NoError(t, err)
	host, _, _ = strings.Cut(host, ".")
	me, err := user.Current()
	require.NoError(t, err)
	s.write("slurm.conf", fmt.Sprintf(slurmConf, dir, host, me.Username, filepath.Join(prefixes(), "servers", "plugins")), 0o644)
	s.write("gres.conf", "Name=card Count=1 Flags=CountOnly\n", 0o644)
	s.write("munge.key", rand.Text()+rand.Text(), 0o600)
	s.startNetwork()
	s.daemon("munged", nil, Tool(t, "munged"), "--foreground", "--force", "--origin=127.0.0.1", "--socket="+s.path("munge.socket"),
		"--key-file="+s.path("munge.key"), "--pid-file="+s.path("munged.pid"), "--seed-file="+s.path("munged.seed"))
	Await(t, "munged starts", func() bool { _, err := os.Stat(s.path("munged.pid")); return err == nil })
	s.daemon("controller", nil, Tool(t, "slurmctld"), "-D")
	Await(t, "slurmctld starts", func() bool { return s.command("scontrol", "ping").Run() == nil })
	for _, node := range []string{"n1", "n2", "n3"} {
		s.StartNode(node)
	}
	s.AwaitIdle()
	return s
}

func (s *Slurm) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Slurm) write(name, content string, mode os.FileMode) {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), mode))
}

// startNetwork also writes a stand-in for each client that enters the namespace.
func (s *Slurm) startNetwork() {
	keeper := exec.Command("sleep", "infinity")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	s.enter = []string{"nsenter", "--net"}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		// Slurm must not take itself for root there: it would try to set its groups.
		keeper.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		keeper.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
		keeper.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: gid, Size: 1}}
		s.enter = append(s.enter, "--user", "--preserve-credentials")
		s.demote = []string{"unshare", "--map-user=" + strconv.Itoa(uid), "--map-group=" + strconv.Itoa(gid)}
	}
	Background(s.t, keeper)
	s.enter = append(s.enter, "--target="+strconv.Itoa(keeper.Process.Pid))
	MustExec(s.t, s.inside(Tool(s.t, "ip"), "link", "set", "lo", "up"))
	// Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count.
	MustExec(s.t, s.inside(Tool(s.t, "ip"), "address", "add", "127.0.0.2/8", "dev", "lo"))
	prefix := strings.Join(slices.Concat(s.enter, s.demote), " ")
	for _, name := range []string{"salloc", "srun", "sbatch", "squeue", "scontrol", "sinfo", "scancel"} {
		s.write("bin/"+name, fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\"\n", prefix, Tool(s.t, name)), 0o755)
	}
}

func (s *Slurm) inside(args ...string) *exec.Cmd {
	return exec.Command(s.enter[0], slices.Concat(s.enter[1:], args)...)
}

// daemon runs a program in process and mount namespaces of its own, so that
// killing it kills all that it started, as a power cut would.
func (s *Slurm) daemon(name string, mounts []string, args ...string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do mount --bind "$1" "$2" || exit; shift 2; done; shift; "$@" & wait`
	isolate := []string{"unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, name}
	cmd := s.inside(slices.Concat(isolate, mounts, []string{"--"}, s.demote, args)...)
	cmd.Env = append(os.Environ(), s.Env[0])
	Background(s.t, cmd)
	return cmd
}

// StartNode starts or restarts a node. mounts are pairs of a file and the path
// at which that node alone sees it.
func (s *Slurm) StartNode(name string, mounts ...string) {
	s.KillNode(name)
	require.NoError(s.t, os.RemoveAll(s.path("spool-"+name)))
	_ = os.Remove(s.path(name + ".pid"))
	s.nodes[name] = s.daemon(name, mounts, Tool(s.t, "slurmd"), "-D", "-d", Tool(s.t, "slurmstepd"), "-N", name)
	Await(s.t, name+" starts", func() bool { _, err := os.Stat(s.path(name + ".pid")); return err == nil })
}

// KillNode kills every process of a node at once.
func (s *Slurm) KillNode(name string) {
	if node := s.nodes[name]; node != nil {
		// unshare's child is the namespace's first process, and ends last of all.
		children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", node.Process.Pid))
		require.NoError(s.t, err)
		first, err := strconv.Atoi(strings.TrimSpace(string(children)))
		require.NoError(s.t, err)
		require.NoError(s.t, syscall.Kill(first, syscall.SIGKILL))
		_ = node.Wait()
		delete(s.nodes, name)
	}
}

// AwaitIdle waits until no job is left and all nodes are ready.
func (s *Slurm) AwaitIdle() {
	Await(s.t, "the nodes become idle", func() bool {
		return s.Run("sinfo", "--noheader", "--format=%D %t") == "3 idle" && s.Run("squeue", "--noheader") == ""
	})
}

// Run runs one of Slurm's commands, which must succeed, and returns its output.
func (s *Slurm) Run(name string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(MustExec(s.t, s.command(name, args...)).Stdout)
}

func (s *Slurm) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.path("bin/"+name), args...)
	cmd.Env = append(os.Environ(), s.Env...)
	return cmd
}

// Await polls until done is true. Its limit only keeps a broken test from hanging.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 250*time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting until %s", what)
		time.Sleep(pause)
	}
}

// Background starts a server that ends with the test, or with the test
// program. What it printed is shown if the test fails.
func Background(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.CreateTemp("", "server-log")
	require.NoError(t, err)
	defer log.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if said, _ := os.ReadFile(log.Name()); t.Failed() && len(said) > 0 {
			t.Logf("%s:\n%s", cmd.Args[len(cmd.Args)-1], said[max(0, len(said)-2000):])
		}
		_ = os.Remove(log.Name())
	})
}
