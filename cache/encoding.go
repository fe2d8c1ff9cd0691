package cache

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// An entry is stored, here and remotely, as an ActionResult of the Remote
// Execution API, so that a validating server accepts it and keeps its blobs.
// stdout_raw holds entryMagic, a checksum and Data. The checksum covers the
// key and the decoded fields rather than the bytes, as servers add metadata.
// stderr_raw holds the extras, on which no result depends.
const entryMagic = "hipbuild entry 1\n"

// Field numbers of build.bazel.remote.execution.v2.
const (
	resultOutputFiles protowire.Number = 2
	resultStdoutRaw   protowire.Number = 5
	resultStderrRaw   protowire.Number = 7
	filePath          protowire.Number = 1
	fileDigest        protowire.Number = 2
	fileIsExecutable  protowire.Number = 4
	digestHash        protowire.Number = 1
	digestSizeBytes   protowire.Number = 2
)

// Field numbers of the extras.
const (
	extraIndex protowire.Number = iota + 1
	extraMembers
	extraCost
	extraIsIndex
	extraSignature
	extraShareable
	extraSeenIn
	extraSeenAt
)

var errDamagedEntry = errors.New("an entry does not match its checksum")

// storedEntry is an Entry with what only one of the caches keeps of it.
type storedEntry struct {
	Entry
	signature []byte // in the remote cache

	shareable bool
	// The remote cache that had the entry and all that it leads to, and when.
	seenIn string
	seenAt time.Time
}

func encodeEntry(key Key, e storedEntry) []byte {
	files := encodeFiles(e.Files)
	sum := checksum(key, files, e.Data)
	extras := appendBytes(encodeLinks(e.Entry), extraSignature, e.signature)
	extras = appendVarint(extras, extraShareable, protowire.EncodeBool(e.shareable))
	if e.seenIn != "" {
		extras = appendVarint(appendBytes(extras, extraSeenIn, []byte(e.seenIn)), extraSeenAt, uint64(e.seenAt.UnixNano()))
	}
	// The checked part goes last, so that no truncation goes unnoticed.
	return appendBytes(appendBytes(files, resultStderrRaw, extras), resultStdoutRaw, append(sum, e.Data...))
}

func encodeLinks(e Entry) (out []byte) {
	if e.Index != (Key{}) {
		out = appendBytes(out, extraIndex, e.Index[:])
	}
	out = appendBytes(out, extraMembers, joinKeys(e.Members))
	out = appendVarint(out, extraCost, uint64(e.Cost))
	return appendVarint(out, extraIsIndex, protowire.EncodeBool(e.IsIndex))
}

func (e *storedEntry) decodeExtra(field protowire.Number, value []byte, number uint64) {
	switch field {
	case extraIndex:
		copy(e.Index[:], value)
	case extraMembers:
		e.Members = splitKeys(value)
	case extraCost:
		e.Cost = time.Duration(number)
	case extraIsIndex:
		e.IsIndex = number != 0
	case extraSignature:
		e.signature = value
	case extraShareable:
		e.shareable = number != 0
	case extraSeenIn:
		e.seenIn = string(value)
	case extraSeenAt:
		e.seenAt = time.Unix(0, int64(number))
	}
}

func checksum(key Key, encodedFiles, data []byte) []byte {
	hash := sha256.New()
	hash.Write(key[:])
	hash.Write(protowire.AppendVarint(nil, uint64(len(encodedFiles))))
	hash.Write(encodedFiles)
	hash.Write(data)
	return hash.Sum([]byte(entryMagic))
}

func encodeFiles(files []File) (out []byte) {
	for _, f := range files {
		digest := appendBytes(nil, digestHash, []byte(f.Digest.String()))
		digest = appendVarint(digest, digestSizeBytes, uint64(f.Size))
		file := appendBytes(nil, filePath, []byte(f.Name))
		file = appendBytes(file, fileDigest, digest)
		file = appendVarint(file, fileIsExecutable, protowire.EncodeBool(f.Executable))
		out = appendBytes(out, resultOutputFiles, file)
	}
	return out
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	if len(value) == 0 {
		return b
	}
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

func appendVarint(b []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

// decodeEntry leaves it to the checksum to notice anything malformed.
func decodeEntry(key Key, message []byte) (storedEntry, error) {
	var entry storedEntry
	var sum []byte
	eachField(message, func(field protowire.Number, value []byte, _ uint64) {
		switch field {
		case resultOutputFiles:
			entry.Files = append(entry.Files, decodeFile(value))
		case resultStdoutRaw:
			sum = value
		case resultStderrRaw:
			eachField(value, entry.decodeExtra)
		}
	})
	if n := len(entryMagic) + sha256.Size; len(sum) > n {
		sum, entry.Data = sum[:n], sum[n:]
	}
	if !bytes.Equal(sum, checksum(key, encodeFiles(entry.Files), entry.Data)) {
		return storedEntry{}, errDamagedEntry
	}
	return entry, entry.validate()
}

func decodeFile(message []byte) (f File) {
	eachField(message, func(field protowire.Number, value []byte, number uint64) {
		switch field {
		case filePath:
			f.Name = string(value)
		case fileIsExecutable:
			f.Executable = number != 0
		case fileDigest:
			eachField(value, func(field protowire.Number, value []byte, number uint64) {
				switch field {
				case digestHash:
					_ = f.Digest.UnmarshalText(value)
				case digestSizeBytes:
					f.Size = int64(number)
				}
			})
		}
	})
	return f
}

// eachField visits a message's fields up to the first malformed one.
func eachField(message []byte, visit func(field protowire.Number, value []byte, number uint64)) {
	for len(message) > 0 {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		switch payload := message[tagLength:length]; kind {
		case protowire.BytesType:
			value, _ := protowire.ConsumeBytes(payload)
			visit(field, value, 0)
		case protowire.VarintType:
			number, _ := protowire.ConsumeVarint(payload)
			visit(field, nil, number)
		}
		message = message[length:]
	}
}

// validate keeps an entry from naming a file outside the folder it is unpacked in.
func (e Entry) validate() error {
	for _, f := range e.Files {
		if !filepath.IsLocal(f.Name) {
			return fmt.Errorf("an entry names the file %q, which is outside its folder", f.Name)
		}
		if f.Size < 0 {
			return fmt.Errorf("an entry gives %q a negative size", f.Name)
		}
	}
	return nil
}
