package store

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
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
	// RemoteFailures holds the last failure of each remote cache, by a hash of its address.
	RemoteFailures map[string]time.Time `json:"remote_failures,omitempty"`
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
	if ledger.RemoteFailures == nil {
		ledger.RemoteFailures = map[string]time.Time{}
	}
	return ledger
}

// UpdateLedger applies change to the ledger.
func (s *Store) UpdateLedger(change func(*Ledger)) error {
	release, _ := s.Lock(context.Background(), "ledger", ledgerPatience)
	defer release()
	ledger := s.Ledger()
	change(&ledger)
	return s.replace(s.ledgerPath(), func(w io.Writer) error { return json.NewEncoder(w).Encode(ledger) })
}
