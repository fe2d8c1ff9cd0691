package cache

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

const (
	// The running size misses what killed processes wrote, so it is measured anew daily.
	remeasureAfter = 24 * time.Hour
	// An automatic trim frees a tenth more than it must, so that the next build needs none.
	headroomDivisor = 10
)

// Amount counts stored things.
type Amount struct {
	Entries int   `json:"entries"`
	Blobs   int   `json:"blobs"`
	Bytes   int64 `json:"bytes"`
}

func (a *Amount) add(item store.Item) {
	if item.Area == store.Entries {
		a.Entries++
	} else {
		a.Blobs++
	}
	a.Bytes += item.Size
}

// Stats describes a cache folder.
type Stats struct {
	Amount
	MaxBytes int64            `json:"max_bytes"`
	Counters map[string]int64 `json:"counters"` // of every closed Cache since the last Clear
}

// Stats measures the cache folder.
func (c *Cache) Stats() (Stats, error) {
	stats := Stats{MaxBytes: c.options.MaxSize, Counters: c.local.Ledger().Counters}
	items, err := c.local.List()
	for _, item := range items {
		stats.add(item)
	}
	return stats, err
}

// Trim removes what was used least recently until at most maxSize bytes are
// left, along with what killed processes left behind. Builds may run meanwhile.
func (c *Cache) Trim(maxSize int64) (removed Amount, err error) { return c.trim(maxSize, maxSize) }

func (c *Cache) trimIsDue(ledger *store.Ledger) bool {
	return ledger.Size > c.options.MaxSize || time.Since(ledger.Measured).Abs() > remeasureAfter
}

func (c *Cache) autoTrim() error {
	release, waited := c.local.Lock(context.Background(), "trim", 0)
	defer release()
	if waited { // someone else is at it
		return nil
	}
	_, err := c.trim(c.options.MaxSize, c.options.MaxSize-c.options.MaxSize/headroomDivisor)
	return err
}

// trim goes down to target if the folder holds more than limit.
func (c *Cache) trim(limit, target int64) (removed Amount, err error) {
	c.local.Sweep()
	sweepScratch(c.ScratchDir())
	noted := c.local.Ledger().Size
	items, err := c.local.List()
	if err != nil || len(items) == 0 && noted == 0 {
		return removed, err
	}
	var size int64
	for _, item := range items {
		size += item.Size
	}
	if size > limit {
		slices.SortFunc(items, func(a, b store.Item) int { return a.Used.Compare(b.Used) })
		for _, item := range items {
			if size <= target && target > 0 {
				break
			}
			if failure := c.local.Remove(item.Area, item.ID); failure != nil {
				err = failure
				continue
			}
			removed.add(item)
			size -= item.Size
		}
	}
	ledgerErr := c.local.UpdateLedger(func(ledger *store.Ledger) {
		ledger.Size, ledger.Measured = size+max(ledger.Size-noted, 0), time.Now()
	})
	if err == nil {
		err = ledgerErr
	}
	return removed, err
}

// Clear removes every entry and blob, and sets the counters to zero.
func (c *Cache) Clear() (removed Amount, err error) {
	if removed, err = c.trim(-1, 0); err != nil || len(c.local.Ledger().Counters) == 0 {
		return removed, err
	}
	return removed, c.local.UpdateLedger(func(ledger *store.Ledger) { ledger.Counters, ledger.Remotes = nil, nil })
}

// Verify reads the whole cache folder, and removes what is damaged.
func (c *Cache) Verify(ctx context.Context) (sound, damaged Amount, err error) {
	items, err := c.local.List()
	if err != nil {
		return sound, damaged, err
	}
	for _, item := range items {
		if ctx.Err() != nil {
			return sound, damaged, ctx.Err()
		}
		switch problem := c.check(item); {
		case problem == nil:
			sound.add(item)
		case errors.Is(problem, fs.ErrNotExist): // trimmed meanwhile
		case errors.Is(problem, fs.ErrPermission):
			err = problem
		default:
			damaged.add(item)
			if failure := c.local.Remove(item.Area, item.ID); failure != nil {
				err = failure
			}
		}
	}
	return sound, damaged, err
}

func (c *Cache) check(item store.Item) error {
	if item.Area == store.Entries {
		_, err := c.readEntryFile(item.ID)
		return err
	}
	f, err := os.Open(c.local.Path(item.Area, item.ID))
	if err != nil {
		return err
	}
	defer f.Close()
	blob, err := CopyAndSum(io.Discard, f)
	if err == nil && blob.Digest != item.ID {
		return ErrMissing
	}
	return err
}
