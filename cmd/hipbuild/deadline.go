package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// idleGrace is how long an interrupted command may go on once it has no child process.
	idleGrace = time.Second
	// longestGrace is for a command that has some, such as one that gives back a Slurm allocation.
	longestGrace = 20 * time.Second
	gracePoll    = 50 * time.Millisecond
)

// exitSoon ends a command that has not heeded a signal, since it is computing or
// waits in a system call. That is safe, as a kill is: every write is atomic.
func exitSoon(caught interrupted) {
	for start, busy := time.Now(), time.Now(); time.Since(busy) < idleGrace && time.Since(start) < longestGrace; time.Sleep(gracePoll) {
		if unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil {
			busy = time.Now()
		}
	}
	go fmt.Fprintln(os.Stderr, "hipbuild: interrupted") // a full pipe must not hold the exit up
	time.Sleep(gracePoll)
	os.Exit(128 + int(caught))
}
