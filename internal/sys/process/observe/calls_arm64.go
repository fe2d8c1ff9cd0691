package observe

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

var olderCalls []call

func argumentsOf(r *unix.PtraceRegs) arguments { return arguments(r.Regs[:4]) }
