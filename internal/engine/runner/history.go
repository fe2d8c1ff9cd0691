package runner

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const historyVersion = "hipbuild history 1"

// pastRun is what the build folder remembers of an action. It steers the order
// of work and explanations, never a result.
type pastRun struct {
	ResultKey  cache.Key
	Duration   time.Duration
	Tail       time.Duration // the longest path from its start to the build's end
	PeakMemory int64
}

type history struct {
	file string
	load func() map[string]pastRun // by Label.ID; read only when needed
	// bySource has the longest tail among each source's actions.
	bySource func() map[string]time.Duration
}

// HasHistory tells whether a build has run with this StateDir.
func HasHistory(stateDir string) bool {
	_, err := os.Stat(newHistory(stateDir, "").file)
	return err == nil
}

func newHistory(stateDir, file string) *history {
	h := &history{file: file}
	if stateDir != "" {
		h.file = filepath.Join(stateDir, "history")
	}
	h.load = sync.OnceValue(h.read)
	h.bySource = sync.OnceValue(func() map[string]time.Duration {
		tails := make(map[string]time.Duration, len(h.load()))
		for id, m := range h.load() {
			source := sourceOf(id)
			tails[source] = max(tails[source], m.Tail)
		}
		return tails
	})
	return h
}

// sourceOf is the vendor, target and subject in a label's ID.
func sourceOf(id string) string {
	_, source, _ := strings.Cut(id, "|")
	for range 2 { // the step and the arch
		source = source[:max(0, strings.LastIndexByte(source, '|'))]
	}
	return source
}

func (h *history) read() map[string]pastRun {
	fields := files.ReadFields(h.file)
	known := make(map[string]pastRun, len(fields)/2)
	if len(fields) == 0 || fields[0] != historyVersion {
		return known
	}
	for fields = fields[1:]; len(fields) >= 2; fields = fields[2:] {
		if raw := []byte(fields[1]); len(raw) == len(cache.Key{})+3*8 {
			number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(raw[len(cache.Key{})+8*i:])) }
			known[fields[0]] = pastRun{cache.Key(raw), time.Duration(number(0)), time.Duration(number(1)), number(2)}
		}
	}
	return known
}

func (m pastRun) encode() string {
	raw := append(make([]byte, 0, len(m.ResultKey)+3*8), m.ResultKey[:]...)
	for _, number := range []int64{int64(m.Duration), int64(m.Tail), m.PeakMemory} {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(number))
	}
	return string(raw)
}

// recall fills in guesses for an action that never ran here.
func (h *history) recall(l Label, weight time.Duration) pastRun {
	m := h.load()[l.ID()]
	if m.Duration == 0 {
		guess := firstGuess(l.Kind)
		m.Tail, m.PeakMemory = guess.Tail+weight, guess.PeakMemory
	}
	return m
}

// firstGuess puts early what the most work waits for.
func firstGuess(kind Kind) pastRun {
	const modest = 512 << 20
	switch kind {
	case Query, Generate:
		return pastRun{Tail: time.Hour}
	case Precompile:
		return pastRun{Tail: 30 * time.Minute, PeakMemory: modest}
	case Preprocess, FrontEnd, WholeDriver:
		return pastRun{Tail: 20 * time.Second, PeakMemory: modest}
	case BackEnd, DeviceLink:
		return pastRun{Tail: 15 * time.Second, PeakMemory: modest}
	case Compile, Link:
		return pastRun{Tail: 10 * time.Second, PeakMemory: modest}
	default:
		return pastRun{Tail: 12 * time.Second}
	}
}

func (h *history) longestTail(l Label) time.Duration {
	if tail := h.bySource()[sourceOf(l.ID())]; tail > 0 {
		return tail
	}
	return firstGuess(FrontEnd).Tail
}

// save takes records in the order that they finished, so dependents come last.
func (h *history) save(records []*Record) {
	if h.file == "" {
		return
	}
	known, changed := h.load(), false
	after := make(map[*Record]time.Duration, len(records))
	for _, record := range slices.Backward(records) {
		id := record.ID()
		m := known[id]
		if record.Status == Ran || record.Status == Failed {
			m.Duration, m.PeakMemory = max(record.Duration, 1), record.PeakMemory
		}
		if record.resultKey != (cache.Key{}) {
			m.ResultKey = record.resultKey
		}
		tail := m.Duration + after[record]
		for _, dep := range record.Deps {
			after[dep] = max(after[dep], tail)
		}
		if record.Status != Cached {
			m.Tail = tail
		}
		if record.Kind == Query || record.Kind == Generate {
			m.Tail = firstGuess(record.Kind).Tail // what waits for these is not joined to them by an edge
		}
		if m != known[id] {
			known[id], changed = m, true
		}
	}
	if !changed {
		return
	}
	fields := append(make([]string, 0, 1+2*len(known)), historyVersion)
	for id, m := range known {
		fields = append(fields, id, m.encode())
	}
	_ = files.WriteFields(h.file, fields) // without it, the next build only orders its work less well
}
