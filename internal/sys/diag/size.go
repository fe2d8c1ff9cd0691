package diag

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// ParseSize reads a size such as "500MB" or "20 GiB". A bare number counts bytes.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf(`%q is not a size such as "500MB" or "20GiB"`, text)
	}
	return int64(size), nil
}

// FormatSize writes a size in binary units.
func FormatSize(size int64) string { return humanize.IBytes(uint64(max(size, 0))) }
