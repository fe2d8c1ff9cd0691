package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ledgerPatience is short because an update is: a lost one only skews a count.
const ledgerPatience = time.Second

// Ledger is what the store's users note down for each other. Nothing that a
// build produces depends on it, and a damaged one starts again from zero.
type Ledger struct {
	Counters map[string]int64 `json:"counters"`
	// Size is the size at Measured plus what was reported since, so that
	// nobody has to walk the store to learn that it needs no trim.
	Size     int64     `json:"size"`
	Measured time.Time `json:"measured"`
	// Remotes holds what was learnt of each remote cache, by a hash of its address.
	Remotes map[string]RemoteState `json:"remotes,omitempty"`
}

// RemoteState holds the last time of each event.
type RemoteState struct {
	Warned        time.Time     `json:"warned,omitzero"`
	Failed        time.Time     `json:"failed,omitzero"`
	Rest          time.Duration `json:"rest,omitzero"` // from Failed
	UploadsFailed time.Time     `json:"uploads_failed,omitzero"`
	Sampled       time.Time     `json:"sampled,omitzero"`
	LostFiles     time.Time     `json:"lost_files,omitzero"`
}

func (s *Store) ledgerPath() string { return filepath.Join(s.dir, "ledger.json") }

// Ledger reads the ledger.
func (s *Store) Ledger() Ledger {
	var ledger Ledger
	if data, err := os.ReadFile(s.ledgerPath()); err != nil || json.Unmarshal(data, &ledger) != nil {
		ledger = Ledger{}
	}
	if ledger.Counters == nil {
		ledger.Counters = map[string]int64{}
	}
	if ledger.Remotes == nil {
		ledger.Remotes = map[string]RemoteState{}
	}
	return ledger
}

// UpdateLedger applies change to the ledger.
func (s *Store) UpdateLedger(change func(*Ledger)) error {
	release, _ := s.Lock(context.Background(), "ledger", ledgerPatience)
	defer release()
	ledger := s.Ledger()
	change(&ledger)
	data, err := json.Marshal(ledger)
	if err != nil || overwrite(s.ledgerPath(), data) == nil {
		return err
	}
	return s.replace(s.ledgerPath(), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// overwrite pads JSON to the file's old length. Every launcher updates the
// ledger, and ext4 answers a rename over a file, or a truncation, with a flush.
func overwrite(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = f.WriteAt(append(data, bytes.Repeat([]byte{' '}, max(0, int(size)-len(data)))...), 0)
	}
	return errors.Join(err, f.Close())
}
