package fatbin

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A size from a header is believed up to what deflate, the densest of the
// formats on real code, can reach. The allowance covers zstd on tables of zeros.
const (
	maxCompressionRatio = 1032
	zstdAllowance       = 256 << 20
)

// decompress expands the stream at the start of data to exactly size bytes,
// and says how many bytes of data that took.
func decompress(method string, data []byte, size uint64) (out []byte, used int, err error) {
	limit := maxCompressionRatio * uint64(len(data))
	if method == "zstd" {
		limit += zstdAllowance
	}
	if size > limit {
		return nil, 0, corrupt("%d bytes of %s data claim to hold %d", len(data), method, size)
	}
	switch method {
	case "zstd":
		out, used, err = expandZstd(data, size)
	case "zlib":
		out, used, err = expandZlib(data, size)
	default:
		var n int
		out, used = make([]byte, size), len(data)
		if n, err = lz4.UncompressBlock(data, out); err == nil {
			out = out[:n]
		}
	}
	if err != nil {
		return nil, 0, corrupt("%s data: %v", method, err)
	}
	if uint64(len(out)) != size {
		return nil, 0, corrupt("%s data holds %d bytes, not %d", method, len(out), size)
	}
	return out, used, nil
}

func expandZlib(data []byte, size uint64) ([]byte, int, error) {
	source := bytes.NewReader(data)
	reader, err := zlib.NewReader(source)
	if err != nil {
		return nil, 0, err
	}
	out, err := io.ReadAll(io.LimitReader(reader, int64(size)+1))
	return out, len(data) - source.Len(), err
}

func expandZstd(data []byte, size uint64) ([]byte, int, error) {
	const maxBlockBytes = 128 << 10
	var header zstd.Header
	if err := header.Decode(data); err != nil {
		return nil, 0, err
	}
	used, blocks := zstdFrameExtent(data, &header)
	if used > len(data) {
		return nil, 0, io.ErrUnexpectedEOF
	}
	if header.HasFCS && header.FrameContentSize != size || size > blocks*maxBlockBytes {
		return nil, 0, fmt.Errorf("the frame does not hold the %d bytes that its header names", size)
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		return nil, 0, err
	}
	defer decoder.Close()
	out, err := decoder.DecodeAll(data[:used], make([]byte, 0, size))
	return out, used, err
}

// zstdFrameExtent walks the block headers (RFC 8878, 3.1.1.2). A frame that is
// cut short gets a size beyond len(data).
func zstdFrameExtent(data []byte, header *zstd.Header) (size int, blocks uint64) {
	const blockHeaderSize, runLengthBlock, checksumSize = 3, 1, 4
	size = header.HeaderSize
	for last := false; !last; blocks++ {
		if size+blockHeaderSize > len(data) {
			return len(data) + 1, blocks
		}
		block := int(u16(data, size)) | int(data[size+2])<<16
		length := block >> 3
		if block>>1&3 == runLengthBlock {
			length = 1
		}
		size, last = size+blockHeaderSize+length, block&1 != 0
	}
	if header.HasCheckSum {
		size += checksumSize
	}
	return size, blocks
}
