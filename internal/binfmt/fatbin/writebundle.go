package fatbin

import (
	"bytes"
	"compress/zlib"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/compress/zstd"
)

// bundleAlignment is clang's for HIP, so that the runtime can map a code object from the file.
const bundleAlignment = 4096

var le = binary.LittleEndian

func alignUp(n, alignment uint64) uint64 { return (n + alignment - 1) / alignment * alignment }

func padTo(data []byte, alignment uint64) []byte {
	return append(data, make([]byte, alignUp(uint64(len(data)), alignment)-uint64(len(data)))...)
}

// CodeObjectEntry is the entry under which the HIP runtime looks for a target ID's code.
func CodeObjectEntry(target string, code []byte) Entry {
	return Entry{ID: "hipv4-amdgcn-amd-amdhsa--" + target, Data: code}
}

// Encode lays the bundle out, compressed as it was, so that it asks no more of a runtime than before.
func (b Bundle) Encode() ([]byte, error) {
	plain := le.AppendUint64([]byte(bundleMagic), uint64(len(b.Entries)))
	offset := uint64(len(plain))
	for _, entry := range b.Entries {
		offset += entryHeaderSize + uint64(len(entry.ID))
	}
	for _, entry := range b.Entries {
		offset = alignUp(offset, bundleAlignment)
		for _, field := range []uint64{offset, uint64(len(entry.Data)), uint64(len(entry.ID))} {
			plain = le.AppendUint64(plain, field)
		}
		plain, offset = append(plain, entry.ID...), offset+uint64(len(entry.Data))
	}
	for _, entry := range b.Entries {
		plain = append(padTo(plain, bundleAlignment), entry.Data...)
	}
	if b.Compression == "" {
		return plain, nil
	}
	return compressBundle(plain, b.Compression, max(b.Version, 2)) // no runtime loads version 1
}

func compressBundle(plain []byte, method string, version int) ([]byte, error) {
	var packed []byte
	var methodID uint16
	if method == "zstd" {
		// The images of one bundle resemble each other, which only a long window sees.
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(32<<20))
		if err != nil {
			return nil, err
		}
		packed, methodID = encoder.EncodeAll(plain, nil), 1
	} else {
		var buffer bytes.Buffer
		writer := zlib.NewWriter(&buffer)
		if _, err := writer.Write(plain); errors.Join(err, writer.Close()) != nil {
			return nil, err
		}
		packed = buffer.Bytes()
	}
	out := le.AppendUint16(le.AppendUint16([]byte(compressedBundleMagic), uint16(version)), methodID)
	switch {
	case version > 2:
		out = le.AppendUint64(le.AppendUint64(out, uint64(32+len(packed))), uint64(len(plain)))
	case len(plain) > math.MaxUint32:
		return nil, errors.New("a compressed bundle of version 2 cannot hold more than 4 GiB")
	default:
		out = le.AppendUint32(le.AppendUint32(out, uint32(24+len(packed))), uint32(len(plain)))
	}
	sum := md5.Sum(plain)
	return append(append(out, sum[:bundleHashSize]...), packed...), nil
}
