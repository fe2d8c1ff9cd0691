package observe

import "golang.org/x/sys/unix"

// effect is what a system call does with its path.
type effect int

const (
	searches effect = iota
	inspects
	inspectsLink
	readsLink
	opens
	opensByStruct
	executes
	lists
	makesFolder
	writes
	moves // writes a second path, whose arguments follow, with what the first holds
	links
	connects
	escapes // after it, paths mean something else, or the command needs ptrace itself
	bypasses
)

// none is the position of an argument that a call lacks.
const none = -1

// call is a system call, with the positions of its arguments.
type call struct {
	number           uint32
	effect           effect
	dir, path, flags int
}

var calls = append([]call{
	{unix.SYS_OPENAT, opens, 0, 1, 2},
	{unix.SYS_NEWFSTATAT, inspects, 0, 1, 3},
	{unix.SYS_STATX, inspects, 0, 1, 2},
	{unix.SYS_READLINKAT, readsLink, 0, 1, none},
	{unix.SYS_FACCESSAT, searches, 0, 1, none},
	{unix.SYS_FACCESSAT2, searches, 0, 1, none},
	{unix.SYS_CHDIR, searches, none, 0, none},
	{unix.SYS_OPENAT2, opensByStruct, 0, 1, 2},
	{unix.SYS_EXECVE, executes, none, 0, none},
	{unix.SYS_EXECVEAT, executes, 0, 1, none},
	{unix.SYS_GETDENTS64, lists, 0, none, none},
	{unix.SYS_MKDIRAT, makesFolder, 0, 1, none},
	{unix.SYS_MKNODAT, writes, 0, 1, none},
	{unix.SYS_UNLINKAT, writes, 0, 1, none},
	{unix.SYS_TRUNCATE, writes, none, 0, none},
	{unix.SYS_SYMLINKAT, writes, 1, 2, none},
	{unix.SYS_RENAMEAT, moves, 0, 1, none},
	{unix.SYS_RENAMEAT2, moves, 0, 1, none},
	{unix.SYS_LINKAT, links, 0, 1, none},
	{unix.SYS_CONNECT, connects, none, 1, none},
	{unix.SYS_PTRACE, escapes, none, none, none},
	{unix.SYS_CHROOT, escapes, none, none, none},
	{unix.SYS_PIVOT_ROOT, escapes, none, none, none},
	{unix.SYS_MOUNT, escapes, none, none, none},
	{unix.SYS_MOVE_MOUNT, escapes, none, none, none},
	{unix.SYS_SETNS, escapes, none, none, none},
	{unix.SYS_OPEN_BY_HANDLE_AT, bypasses, none, none, none},
}, olderCalls...)
