package sched

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	tableSlots = 4096
	rowSize    = 16 // expected memory, then process ID
	guardRow   = tableSlots
)

// table counts the running actions of all launchers on this machine, one row
// of a file each. A row is in use while it is locked, so the kernel frees the
// rows of a process that dies. Where locks fail, everything is admitted.
type table struct {
	file   *os.File
	slots  int
	memory int64
	rows   map[int]int // by the scheduler's slot
}

func openTable(dir string, slots int, memory int64) *table {
	if os.MkdirAll(dir, 0o777) != nil {
		return nil
	}
	// Nodes may share the folder, and jobs on one node may have different cores.
	host, _ := os.Hostname()
	var cores unix.CPUSet
	_ = unix.SchedGetaffinity(0, &cores)
	name := fmt.Sprintf("slots-v1-%s-%08x", host, crc32.ChecksumIEEE(fmt.Append(nil, cores)))
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil
	}
	return &table{file: file, slots: slots, memory: memory, rows: map[int]int{}}
}

func (t *table) take(slot int, r Request) bool {
	if r.Unlisted {
		return true
	}
	if _, err := t.lock(unix.F_OFD_SETLKW, unix.F_WRLCK, guardRow); err != nil {
		return true
	}
	defer t.unlock(guardRow)

	need := r.Memory
	if r.Alone {
		need = t.memory + 1
	}
	running, reserved, free := t.survey()
	if running > 0 && reserved+need > t.memory || running >= t.slots {
		return false
	}
	if free == tableSlots {
		return true
	}
	row := binary.LittleEndian.AppendUint64(nil, uint64(need))
	row = binary.LittleEndian.AppendUint64(row, uint64(os.Getpid()))
	_, _ = t.file.WriteAt(row, int64(free)*rowSize)
	_, _ = t.lock(unix.F_OFD_SETLK, unix.F_WRLCK, free)
	t.rows[slot] = free
	return true
}

// survey sums the rows in use, and finds the first that is not.
func (t *table) survey() (running int, reserved int64, free int) {
	data := make([]byte, tableSlots*rowSize)
	size, _ := t.file.ReadAt(data, 0)
	own := map[int]bool{}
	for _, row := range t.rows {
		own[row] = true
	}
	free = size / rowSize
	for row := range size / rowSize {
		fields := data[row*rowSize:]
		if !own[row] {
			if held, _ := t.lock(unix.F_OFD_GETLK, unix.F_WRLCK, row); held == unix.F_UNLCK {
				free = min(free, row)
				continue
			}
			if isStopped(binary.LittleEndian.Uint64(fields[8:])) {
				continue // a suspended build must not hold up another
			}
		}
		running++
		reserved += int64(binary.LittleEndian.Uint64(fields))
	}
	return running, reserved, free
}

func isStopped(pid uint64) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
}

func (t *table) give(slot int) {
	if row, ok := t.rows[slot]; ok {
		t.unlock(row)
		delete(t.rows, slot)
	}
}

func (t *table) close() { _ = t.file.Close() }

func (t *table) unlock(row int) { _, _ = t.lock(unix.F_OFD_SETLK, unix.F_UNLCK, row) }

func (t *table) lock(command int, kind int16, row int) (int16, error) {
	lock := unix.Flock_t{Type: kind, Start: int64(row) * rowSize, Len: rowSize}
	err := unix.FcntlFlock(t.file.Fd(), command, &lock)
	return lock.Type, err
}
