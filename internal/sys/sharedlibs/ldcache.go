package sharedlibs

import (
	"bytes"
	"encoding/binary"
)

// The layout is glibc's struct cache_file_new, which before glibc 2.32 follows
// a table in an older format.
const (
	loaderCachePath = "/etc/ld.so.cache"
	cacheMagic      = "glibc-ld.so.cache1.1"
	cacheHeaderSize = 48
	cacheEntrySize  = 24
)

// loaderCache is ldconfig's table from library names to paths.
type loaderCache struct{ data []byte }

func (c *loaderCache) lookup(name string) []string {
	start := bytes.Index(c.data, []byte(cacheMagic))
	if start < 0 || len(c.data)-start < cacheHeaderSize {
		return nil
	}
	table, order := c.data[start:], binary.NativeEndian
	text := func(offset uint32) []byte {
		if uint64(offset) >= uint64(len(table)) {
			return nil
		}
		s, _, _ := bytes.Cut(table[offset:], []byte{0})
		return s
	}
	var paths []string
	entries := table[cacheHeaderSize:]
	for n := order.Uint32(table[len(cacheMagic):]); n > 0 && len(entries) >= cacheEntrySize; n-- {
		key, value, hwcap := order.Uint32(entries[4:]), order.Uint32(entries[8:]), order.Uint64(entries[16:])
		if hwcap == 0 && string(text(key)) == name {
			paths = append(paths, string(text(value)))
		}
		entries = entries[cacheEntrySize:]
	}
	return paths
}
