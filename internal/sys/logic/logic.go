// Package logic numbers the ways in which hipbuild has computed keys and outputs.
//
// The number is in every key, in place of the program's own digest, so results
// serve every build of one version, and later versions that compute alike.
package logic

import (
	_ "embed"
	"strings"
)

// record is the number, and a digest of the code that it stands for. `make logic-version` rewrites it.
//
//go:embed version.txt
var record string

// Version returns the number.
func Version() string {
	version, _, _ := strings.Cut(record, " ")
	return version
}
