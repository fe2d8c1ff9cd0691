package process

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// RunAttached runs a command in this process's place: on its streams, in its
// process group and so on its terminal. A nil env is this process's. It returns
// an error only if the command could not start.
func RunAttached(ctx context.Context, args, env []string) (Outcome, error) {
	// The kernel sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	// Not SIGKILL: a compiler or build tool ends its children and removes what is half written.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Outcome{}, err
	}
	return outcomeOf(cmd.ProcessState.Sys().(syscall.WaitStatus), cmd.ProcessState.SysUsage().(*syscall.Rusage), &tail{}), nil
}
