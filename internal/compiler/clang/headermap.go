package clang

import (
	"encoding/binary"
	"math/bits"
)

// headerMap writes the file that clang takes in place of a search folder, and that gives a path for each name.
// Nothing else lets a forced header have a relative path without "./" before it, which __FILE__ would show.
func headerMap(names, paths []string) []byte {
	const magic, version, headerSize, bucketSize = 0x686d6170, 1, 24, 12
	count := 1 << bits.Len(uint(4*len(names))) // a search ends at an empty bucket
	buckets := make([][3]uint32, count)
	text := []byte{0} // offset 0 marks an empty bucket
	intern := func(s string) uint32 {
		text = append(append(text, s...), 0)
		return uint32(len(text) - len(s) - 1)
	}
	add := func(name, path string) {
		var hash uint32
		for _, c := range []byte(name) {
			if 'A' <= c && c <= 'Z' {
				c += 'a' - 'A'
			}
			hash += uint32(int8(c)) * 13
		}
		for buckets[hash%uint32(count)][0] != 0 {
			hash++
		}
		buckets[hash%uint32(count)] = [3]uint32{intern(name), intern(path), intern("")}
	}
	for i, name := range names {
		add(name, paths[i])
		add(paths[i], paths[i]) // clang looks a relative path up once more
	}
	data, _ := binary.Append(nil, binary.NativeEndian, [6]uint32{magic, version, uint32(headerSize + count*bucketSize), uint32(2 * len(names)), uint32(count), 0})
	data, _ = binary.Append(data, binary.NativeEndian, buckets)
	return append(data, text...)
}
