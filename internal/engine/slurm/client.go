package slurm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// farewell is how long srun or salloc may take to wind up before it is killed.
const farewell = 5 * time.Second

// dismissal makes srun and salloc cancel what they asked for, and exit. After
// SIGTERM, salloc 22.05 can spin for ever on a child that it has already reaped.
const dismissal = syscall.SIGHUP

// client is a running salloc or srun that this process talks through.
type client struct {
	in       io.WriteCloser
	out      *os.File
	cmd      *exec.Cmd
	exited   chan struct{}
	complain bytes.Buffer // safe to read once exited
	stopping sync.Once
}

func startClient(args []string) (*client, error) {
	c := &client{cmd: exec.Command(args[0], args[1:]...), exited: make(chan struct{})}
	// A session of its own keeps it off the terminal, so Ctrl-C is ours to handle.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: dismissal}
	c.cmd.Env, c.cmd.Stderr, c.cmd.WaitDelay = clientEnvironment(os.Environ()), &c.complain, time.Second
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer write.Close()
	c.cmd.Stdout, c.out = write, read
	if c.in, err = c.cmd.StdinPipe(); err != nil {
		_ = read.Close()
		return nil, err
	}
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the starting thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(c.exited)
		err := c.cmd.Start()
		if started <- err; err == nil {
			_ = c.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		_ = read.Close()
		return nil, err
	}
	return c, nil
}

// stop ends the client's input, and the client too unless it leaves within
// wait. It returns what the client said on stderr.
func (c *client) stop(wait time.Duration) string {
	c.stopping.Do(func() {
		_ = c.in.Close()
		if !c.exitsWithin(wait) {
			_ = c.cmd.Process.Signal(dismissal)
			if !c.exitsWithin(farewell) {
				_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL)
				<-c.exited
			}
		}
		_ = c.out.Close()
	})
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.TrimSpace(c.complain.String()), "\n", "; ")), " ")
}

func (c *client) exitsWithin(wait time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(wait):
		return false
	}
}

// clientEnvironment drops the variables of an enclosing job, which srun would
// read as requests: its task count, its memory, its CPU binding.
func clientEnvironment(environment []string) (kept []string) {
	for _, variable := range environment {
		name, _, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "SLURM_") && !strings.HasPrefix(name, "SRUN_") ||
			name == "SLURM_CONF" || name == "SLURM_CONF_SERVER" || name == "SLURM_JWT" {
			kept = append(kept, variable)
		}
	}
	return kept
}

// ask runs a Slurm command and returns the words that it printed.
func ask(ctx context.Context, args ...string) ([]string, error) {
	var stdout, stderr bytes.Buffer
	outcome, err := process.Run(ctx, process.Command{Args: args, Stdout: &stdout, Stderr: &stderr})
	if err == nil && outcome.ExitCode != 0 {
		err = fmt.Errorf("%s: %s", args[0], strings.TrimSpace(stderr.String()))
	}
	return strings.Fields(stdout.String()), err
}
