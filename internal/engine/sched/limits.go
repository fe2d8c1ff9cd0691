package sched

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Cores is how many cores this process may keep busy, by affinity and cgroup quota.
func Cores() int { return min(runtime.NumCPU(), quotaCores(os.DirFS("/"))) }

func quotaCores(root fs.FS) int {
	cores := int64(math.MaxInt32)
	for _, dir := range cgroupDirs(root, "cpu") {
		quota := slices.Concat(numbers(root, dir, "cpu.max"), numbers(root, dir, "cpu.cfs_quota_us"), numbers(root, dir, "cpu.cfs_period_us"))
		if len(quota) == 2 { // "max" and -1 are left out
			cores = min(cores, (quota[0]+quota[1]-1)/quota[1])
		}
	}
	return int(cores)
}

// UsableMemory is how many bytes this process and its children may use.
func UsableMemory() int64 { return usableMemory(os.DirFS("/")) }

// usableMemory leaves a tenth for the page cache and for this process.
func usableMemory(root fs.FS) int64 {
	limit := int64(math.MaxInt64 / 4) // so that sums cannot overflow
	if info := numbers(root, "proc", "meminfo"); len(info) > 0 {
		limit = info[0] << 10 // MemTotal comes first
	}
	for _, dir := range cgroupDirs(root, "memory") {
		for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
			for _, n := range numbers(root, dir, name) {
				limit = min(limit, n)
			}
		}
	}
	return limit / 10 * 9
}

// cgroupDirs lists this process's cgroup and its ancestors, whose limits bind too.
func cgroupDirs(root fs.FS, controller string) []string {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	var dirs []string
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		mount := "sys/fs/cgroup"
		if fields[1] != "" { // version 1
			if !slices.Contains(strings.Split(fields[1], ","), controller) {
				continue
			}
			mount = path.Join(mount, controller)
		}
		// A container may have its own group mounted as the root: the walk ends there.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			dirs = append(dirs, path.Join(mount, group))
			if group == "/" {
				break
			}
		}
	}
	return dirs
}

// numbers returns the positive numbers among a file's words.
func numbers(root fs.FS, dir, name string) []int64 {
	data, _ := fs.ReadFile(root, path.Join(dir, name))
	var found []int64
	for word := range strings.FieldsSeq(string(data)) {
		if n, err := strconv.ParseInt(word, 10, 64); err == nil && n > 0 {
			found = append(found, n)
		}
	}
	return found
}
