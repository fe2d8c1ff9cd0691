package observe

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

var olderCalls = []call{
	{unix.SYS_OPEN, opens, none, 0, 1},
	{unix.SYS_STAT, inspects, none, 0, none},
	{unix.SYS_LSTAT, inspectsLink, none, 0, none},
	{unix.SYS_READLINK, readsLink, none, 0, none},
	{unix.SYS_ACCESS, searches, none, 0, none},
	{unix.SYS_GETDENTS, lists, 0, none, none},
	{unix.SYS_CREAT, writes, none, 0, none},
	{unix.SYS_MKDIR, makesFolder, none, 0, none},
	{unix.SYS_MKNOD, writes, none, 0, none},
	{unix.SYS_RMDIR, writes, none, 0, none},
	{unix.SYS_UNLINK, writes, none, 0, none},
	{unix.SYS_SYMLINK, writes, none, 1, none},
	{unix.SYS_RENAME, moves, none, 0, none},
	{unix.SYS_LINK, links, none, 0, none},
}

func argumentsOf(r *unix.PtraceRegs) arguments { return arguments{r.Rdi, r.Rsi, r.Rdx, r.R10} }
