package fatbin

import (
	"encoding/binary"
	"slices"
)

// PackedImage is an image of an NVIDIA fat binary as it lies there, header and all.
type PackedImage struct {
	Target string // as in Image
	Raw    []byte
}

// SplitFatbins takes a run of NVIDIA fat binaries apart, without expanding their code.
func SplitFatbins(data []byte) (fatbins [][]PackedImage, err error) {
	prefixes := map[uint64]string{cubinImage: "sm_", ptxImage: "compute_", ltoImage: "lto_"}
	for rest := skipPadding(data); len(rest) > 0; {
		if !hasMagic(rest, fatbinMagic) || len(rest) < fatbinHeaderSize || u16(rest, 6) < fatbinHeaderSize {
			return nil, corrupt("fat binary header")
		}
		body, ok := span(rest, u16(rest, 6), u64(rest, 8))
		if !ok {
			return nil, corrupt("a fat binary runs past the end")
		}
		rest = skipPadding(rest[int(u16(rest, 6))+len(body):])
		var images []PackedImage
		for len(body) > 0 {
			if len(body) < imageHeaderSize || u32(body, 4) < imageHeaderSize {
				return nil, corrupt("image header in a fat binary")
			}
			code, ok := span(body, u32(body, 4), u64(body, 8))
			if !ok {
				return nil, corrupt("an image runs past the end of its fat binary")
			}
			size := int(u32(body, 4)) + len(code)
			images = append(images, PackedImage{prefixes[u16(body, 0)] + archOf(u32(body, 28), u64(body, 40)), body[:size]})
			body = body[size:]
		}
		fatbins = append(fatbins, images)
	}
	return fatbins, nil
}

// JoinFatbin packs images into one fat binary.
func JoinFatbin(images []PackedImage) []byte {
	var body []byte
	for _, image := range images {
		body = append(body, image.Raw...)
	}
	const version = 1
	header := binary.LittleEndian.AppendUint16([]byte(fatbinMagic), version)
	header = binary.LittleEndian.AppendUint16(header, fatbinHeaderSize)
	return slices.Concat(binary.LittleEndian.AppendUint64(header, uint64(len(body))), body)
}
