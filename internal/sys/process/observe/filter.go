package observe

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Go runs no code of ours between fork and exec. So the child is this program again,
// under this name, and it installs the filter and becomes the command.
const starter = "hipbuild-observe"

// Prepare makes cmd start under observation; Follow must then be called on the same thread.
func Prepare(cmd *exec.Cmd, detail Detail) {
	cmd.Path, cmd.Args = "/proc/self/exe", append([]string{starter, strconv.Itoa(int(detail)), cmd.Path}, cmd.Args...)
	cmd.SysProcAttr.Ptrace = true
}

// init runs on the main thread, which is the traced one.
func init() {
	if len(os.Args) < 4 || os.Args[0] != starter {
		return
	}
	detail, _ := strconv.Atoi(os.Args[1])
	err := install(filter(Detail(detail)))
	for wait := time.Millisecond; err == nil && wait < 4*time.Second; wait *= 2 {
		if err = syscall.Exec(os.Args[2], os.Args[3:], syscall.Environ()); errors.Is(err, syscall.ETXTBSY) {
			err = nil
			time.Sleep(wait)
		}
	}
	os.Exit(1)
}

func install(program []unix.SockFilter) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	// Without the flag, kernels before 5.16 slow a filtered process down with Spectre defences. Those before 4.17 lack it.
	for _, flags := range []uintptr{unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, 0} {
		if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header))); errno == 0 {
			return nil
		}
	}
	return errors.ErrUnsupported
}

// foreignCall is the filter's message for a call of another ABI. Any other is a position in calls.
const foreignCall = 0xffff

func filter(detail Detail) []unix.SockFilter {
	// Offsets in struct seccomp_data, and the bit of x32's calls.
	const number, arch, firstArgument, x32 = 0, 4, 16, 1 << 30
	load := func(offset int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
	}
	skip := func(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	allow, foreign := answer(unix.SECCOMP_RET_ALLOW), answer(unix.SECCOMP_RET_TRACE|foreignCall)

	program := []unix.SockFilter{
		load(arch), skip(unix.BPF_JEQ, auditArch, 1, 0), foreign,
		load(number), skip(unix.BPF_JGE, x32, 0, 1), foreign,
		// A ring opens files without a system call. Its users fall back, as on an older kernel.
		skip(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, 0, 1), answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
	}
	for i, c := range calls {
		if detail < Everything && (c.effect == readsLink || c.effect == inspectsLink) {
			continue
		}
		body := []unix.SockFilter{answer(unix.SECCOMP_RET_TRACE | uint32(i))}
		if c.effect == inspects && c.flags != none { // glibc's fstat, of a file that is open already
			body = []unix.SockFilter{load(firstArgument + 8*c.flags), skip(unix.BPF_JSET, unix.AT_EMPTY_PATH, 0, 1), allow, body[0]}
		}
		if c.effect == opens && detail == WithoutHeaders {
			body = []unix.SockFilter{load(firstArgument + 8*c.flags), skip(unix.BPF_JEQ, unix.O_RDONLY|unix.O_NOCTTY, 0, 1), allow, body[0]}
		}
		program = append(append(program, skip(unix.BPF_JEQ, c.number, 0, len(body))), body...)
	}
	return append(program, allow)
}
