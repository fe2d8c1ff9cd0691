package pch

import (
	"os"
	"slices"

	"github.com/hipbuild/hipbuild/internal/binfmt/bitstream"
)

// From clang/Serialization/ASTBitCodes.h. The file itself names its records.
const (
	astBlock       = 8
	deferredChecks = "DECLS_TO_CHECK_FOR_DEFERRED_DIAGS"
)

// Trim takes from a precompiled file its list of functions to check for errors
// that arise only on one side of a HIP compile. At the end of every source,
// clang loads all that it lists: two fifths of the file's declarations. Nothing
// can come of that, since the file does not store those errors; a listed
// function that the source calls is still checked, through its caller.
//
// The list gets a code that clang does not know, and so skips. A file without one stays as it is.
func Trim(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var code uint64
	found := false
	sound := bitstream.Walk(data, func(b *bitstream.Block) bool {
		switch {
		case b.ID == bitstream.BlockInfo:
			code = codeOf(b, deferredChecks)
		case b.ID == astBlock && code != 0:
			return b.Walk(func(r bitstream.Record) {
				if r.Code == code {
					b.Renumber(r)
					found = true
				}
			}, bitstream.Skip)
		}
		return true
	})
	if !sound || !found {
		return nil
	}
	return os.WriteFile(path, data, 0o666)
}

// codeOf finds a record of the AST block by its name, or returns 0.
func codeOf(info *bitstream.Block, name string) (code uint64) {
	var owner uint64
	info.Walk(func(r bitstream.Record) {
		switch {
		case len(r.Values) == 0:
		case r.Code == bitstream.SetBlock:
			owner = r.Values[0]
		case r.Code == bitstream.SetRecordName && owner == astBlock && spells(r.Values[1:], name):
			code = r.Values[0]
		}
	}, bitstream.Skip)
	return code
}

func spells(characters []uint64, name string) bool {
	return slices.EqualFunc(characters, []byte(name), func(a uint64, b byte) bool { return a == uint64(b) })
}
