package observe

import (
	"slices"
	"strings"
)

// isInside is also true of the folder itself.
func isInside(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && (rest == "" || rest[0] == '/')
}

// housekeeping is what the C library and language runtimes consult for themselves. It differs
// between machines that build alike. The libraries to which the loader's cache leads do count.
var housekeeping = []string{
	"/proc", "/sys", "/dev",
	"/etc/ld.so.cache", "/etc/selinux", "/etc/localtime",
	"/usr/lib/locale", "/usr/share/locale", "/usr/share/locale-langpack",
	"/usr/lib64/gconv", "/usr/lib/x86_64-linux-gnu/gconv", "/usr/lib/aarch64-linux-gnu/gconv",
	"/etc/nsswitch.conf", "/etc/passwd", "/etc/group",
	"/run/nscd", "/var/run/nscd", "/var/lib/sss", "/run/systemd/userdb", "/run/systemd/journal",
}

var machineFacts = []string{
	"/proc/cpuinfo", "/proc/meminfo", "/proc/version", "/proc/uptime", "/proc/loadavg",
	"/proc/sys/kernel/hostname", "/proc/sys/kernel/osrelease", "/proc/sys/kernel/random/uuid",
}

// DescribesMachine is true of the paths that are reported for the caller to judge: a linker only counts the cores there.
func DescribesMachine(path string) bool { return slices.Contains(machineFacts, path) }

func isHousekeeping(path string) bool {
	return !DescribesMachine(path) && !strings.HasPrefix(path, "/dev/shm/") && slices.ContainsFunc(housekeeping, func(dir string) bool { return isInside(path, dir) })
}

// hardware starts the paths by which programs find GPUs and other devices.
var hardware = []string{
	"/dev/kfd", "/dev/dri", "/dev/nvidia", "/dev/dxg", "/proc/driver/",
	"/sys/class/", "/sys/bus/", "/sys/module/", "/sys/devices/pci", "/sys/devices/virtual/",
}

func isHardware(path string) bool {
	return slices.ContainsFunc(hardware, func(start string) bool { return strings.HasPrefix(path, start) })
}
