package files

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

const (
	memoVersion = "v1"
	// memoLifetime bounds the memo's size: what is dropped is only computed again.
	memoLifetime = 30 * 24 * time.Hour
)

// memo keeps digests between processes, in one small file per folder, so that
// a process loads no more than the folders that it looks at.
type memo struct {
	dir    string
	shards sync.Map // shardKey to *shard
	byStat sync.Map // a settled file's stat to its digest
	wrote  atomic.Bool
}

// shardKey's kind says what is kept of the folder's files.
type shardKey struct{ kind, folder string }

const digestsKind = "digests"

type shard struct {
	once    sync.Once
	file    string
	mu      sync.Mutex
	entries map[string]string // file name to the stamp of a value, and the value
	dirty   bool
}

func newMemo(dir string) *memo {
	if dir == "" {
		return &memo{}
	}
	// Per user, so that nobody need trust or overwrite another's.
	return &memo{dir: filepath.Join(dir, memoVersion+"-"+strconv.Itoa(os.Getuid()))}
}

func (m *memo) fileFor(key ...string) string {
	return filepath.Join(m.dir, cache.Sum([]byte(strings.Join(key, "\x00"))).String()[:32])
}

func (m *memo) shard(kind, folder string) *shard {
	found, ok := m.shards.Load(shardKey{kind, folder})
	if !ok {
		found, _ = m.shards.LoadOrStore(shardKey{kind, folder}, &shard{})
	}
	s := found.(*shard)
	s.once.Do(func() {
		// Nodes that share a cache have different folders of one name.
		s.file = m.fileFor(kind, folder, strconv.FormatUint(statOf(folder+"/.").inode, 10))
		fields := ReadFields(s.file)
		s.entries = make(map[string]string, len(fields)/2)
		for ; len(fields) >= 2; fields = fields[2:] {
			s.entries[fields[0]] = fields[1]
		}
	})
	return s
}

func (s stat) encode() string {
	out := make([]byte, 0, 40)
	for _, field := range []uint64{s.device, s.inode, uint64(s.size), uint64(s.mtime), uint64(s.ctime)} {
		out = binary.LittleEndian.AppendUint64(out, field)
	}
	return string(out)
}

// recall returns the value that was kept for a file under the same stamp.
func (m *memo) recall(kind, path, stamp string) (value string, known bool) {
	if m.dir == "" {
		return "", false
	}
	s := m.shard(kind, filepath.Dir(path))
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.CutPrefix(s.entries[filepath.Base(path)], stamp)
}

func (m *memo) keep(kind, path, stamp, value string) {
	if m.dir == "" {
		return
	}
	s := m.shard(kind, filepath.Dir(path))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[filepath.Base(path)] = stamp + value
	s.dirty = true
}

func (m *memo) save() {
	for _, found := range m.shards.Range {
		s := found.(*shard)
		s.mu.Lock()
		if s.dirty {
			fields := make([]string, 0, 2*len(s.entries))
			for name, entry := range s.entries {
				fields = append(fields, name, entry)
			}
			m.write(s.file, fields)
			s.dirty = false
		}
		s.mu.Unlock()
	}
	if m.wrote.Load() {
		m.pruneDaily()
	}
}

func (m *memo) write(file string, fields []string) {
	m.wrote.Store(true)
	if os.Mkdir(filepath.Dir(m.dir), 0o777) == nil {
		// In a cache that a group shares, the others must be able to add their folders.
		if above, err := os.Stat(filepath.Dir(filepath.Dir(m.dir))); err == nil {
			_ = os.Chmod(filepath.Dir(m.dir), above.Mode())
		}
	}
	_ = WriteFields(file, fields)
}

func (m *memo) pruneDaily() {
	marker := filepath.Join(m.dir, "pruned")
	if info, err := os.Stat(marker); err == nil && time.Since(info.ModTime()) < 24*time.Hour {
		return
	}
	_ = WriteAtomic(marker, nil, 0o666)
	for _, name := range listNames(m.dir) {
		path := filepath.Join(m.dir, name)
		if info, err := os.Stat(path); err == nil && isMemoName(name) && time.Since(info.ModTime()) > memoLifetime {
			_ = os.Remove(path)
		}
	}
}

// isMemoName knows what fileFor returns.
func isMemoName(name string) bool {
	return len(name) == 32 && strings.Trim(name, "0123456789abcdef") == ""
}

// EncodeFields packs strings of any bytes, each behind its length.
func EncodeFields(fields []string) []byte {
	size := crc32.Size // for WriteFields
	for _, field := range fields {
		size += len(field) + 2
	}
	out := make([]byte, 0, size)
	for _, field := range fields {
		out = append(binary.AppendUvarint(out, uint64(len(field))), field...)
	}
	return out
}

// DecodeFields undoes EncodeFields, and returns nil for anything else.
func DecodeFields(data []byte) []string {
	fields := make([]string, 0, len(data)/32) // about right for paths and their stamps
	text := string(data)                      // one allocation serves every field
	for at := 0; at < len(data); {
		length, width := binary.Uvarint(data[at:])
		if width <= 0 || length > uint64(len(data)-at-width) {
			return nil
		}
		at += width
		fields = append(fields, text[at:at+int(length)])
		at += int(length)
	}
	return fields
}

// WriteFields replaces a file with the fields and their checksum.
func WriteFields(path string, fields []string) error {
	body := EncodeFields(fields)
	return WriteAtomic(path, append(body, checksum(body)...), 0o666)
}

// ReadFields reads what WriteFields wrote. A missing, torn or damaged file has no fields.
func ReadFields(path string) []string {
	data, err := os.ReadFile(path)
	end := len(data) - crc32.Size
	if err != nil || end < 0 || !bytes.Equal(checksum(data[:end]), data[end:]) {
		return nil
	}
	return DecodeFields(data[:end])
}

func checksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(data))
}
