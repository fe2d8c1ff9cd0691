package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// scale shows how hipbuild's own processor time and memory grow, without the compilers'.
func (b *bench) scale() {
	fmt.Println("\nhipbuild's own processor time and peak memory, one run each:")
	fmt.Println("\n| Sources | Cold | One edit | No-op |\n|---|---|---|---|")
	for _, sources := range []int{2000, 20000} {
		for _, c := range b.enter(wideProject(sources), withManifest) {
			c.checkOut()
			time.Sleep(settle)
			cold := c.ownCost()
			c.write(c.project.edited, c.project.files[c.project.edited]+"int added;\n")
			edit := c.ownCost()
			time.Sleep(settle)
			c.build()
			label := fmt.Sprint(sources)
			if c.hipbuild == b.against {
				label += ", the other build"
			}
			fmt.Printf("| %s | %s | %s | %s |\n", label, cold, edit, c.ownCost())
		}
	}
}

// ownCost builds, and reads the process's accounts before they are merged with its children's.
func (c *contender) ownCost() string {
	cmd := c.buildCommand()
	check(cmd.Start())
	proc := fmt.Sprint("/proc/", cmd.Process.Pid)
	var peakKiB int64
	for info := (unix.Siginfo{}); info.Signo == 0; time.Sleep(5 * time.Millisecond) {
		status, _ := os.ReadFile(proc + "/status")
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			peakKiB, _ = strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
		}
		check(unix.Waitid(unix.P_PID, cmd.Process.Pid, &info, unix.WEXITED|unix.WNOWAIT|unix.WNOHANG, nil))
	}
	stat, err := os.ReadFile(proc + "/stat")
	check(err)
	check(cmd.Wait())
	const userField, childrenField, tick = 13, 15, 10 * time.Millisecond // of proc(5), from 0
	fields := strings.Fields(string(stat))
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[userField+1])
	if fields[childrenField] == "0" && fields[childrenField+1] == "0" {
		peakKiB = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss // exact, where a poll may miss the peak
	}
	return fmt.Sprintf("%s, %d MB", seconds(time.Duration(user+system)*tick), peakKiB*1024/1e6)
}
