package observe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// arguments are the first of a system call; no later one matters here.
type arguments [4]uint64

// stoppedCall returns the filter's message and the call's arguments, unless the task was killed meanwhile.
func stoppedCall(task int) (which int, args arguments, alive bool) {
	message, err := unix.PtraceGetEventMsg(task)
	var registers unix.PtraceRegs
	if err != nil || message != foreignCall && unix.PtraceGetRegs(task, &registers) != nil {
		return 0, args, false
	}
	return int(message), argumentsOf(&registers), true
}

// memory returns up to size bytes of a task's, valid until the next call. It stops at a page's end.
func (r *recorder) memory(task int, address uint64, size int) []byte {
	const page = 4096
	out := r.buffer[:min(size, page-int(address%page))]
	local := []unix.Iovec{{Base: unsafe.SliceData(out), Len: uint64(len(out))}}
	n, err := unix.ProcessVMReadv(task, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(out)}}, 0)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) { // as in some containers
		n, err = unix.PtracePeekData(task, uintptr(address), out)
	}
	if err != nil {
		if address != 0 && !errors.Is(err, unix.ESRCH) {
			r.giveUp(Opaque)
		}
		return nil
	}
	return out[:n]
}

func (r *recorder) stringAt(task int, address uint64) (text string) {
	for len(text) < unix.PathMax {
		part, _, ended := bytes.Cut(r.memory(task, address+uint64(len(text)), 256), []byte{0})
		if text += string(part); ended || len(part) == 0 {
			break
		}
	}
	return text
}

// socketAt returns the path in a socket's address, or "".
func (r *recorder) socketAt(task int, address uint64) string {
	if family := r.memory(task, address, 2); len(family) < 2 || binary.NativeEndian.Uint16(family) != unix.AF_UNIX {
		return ""
	}
	return r.stringAt(task, address+2)
}

// relativeMark joins a folder and a path that was relative to it.
const relativeMark = "/./"

// pathOf returns the absolute path that a call's arguments name, or "".
func (r *recorder) pathOf(task int, args arguments, dir, name int) string {
	path := ""
	if name != none {
		if path = r.stringAt(task, args[name]); path == "" {
			return ""
		}
	}
	base := "cwd"
	if rest, ok := strings.CutPrefix(path, "/proc/self/cwd/"); ok {
		path = rest
	} else if strings.HasPrefix(path, "/") {
		return path
	} else if dir != none && int32(args[dir]) != unix.AT_FDCWD {
		base = "fd/" + strconv.Itoa(int(int32(args[dir])))
	}
	folder, err := os.Readlink("/proc/" + strconv.Itoa(task) + "/" + base)
	if err != nil || !strings.HasPrefix(folder, "/") {
		if base == "cwd" {
			r.giveUp(Opaque)
		}
		return ""
	}
	for strings.HasPrefix(path, "./") {
		path = strings.TrimLeft(path[2:], "/")
	}
	if path == "." {
		path = ""
	}
	if isInside(folder, r.dir) {
		return r.dir + relativeMark + strings.Trim(folder[len(r.dir):]+"/"+path, "/")
	}
	return strings.TrimSuffix(strings.TrimSuffix(folder, "/")+"/"+path, "/")
}
