package toolchain

import (
	"path/filepath"
	"strings"
)

// IsSupportDir reports whether dir is one that installSupport wrote.
func IsSupportDir(dir string) bool {
	parent := filepath.Dir(dir)
	return strings.HasSuffix(parent, "/hipbuild/support") || strings.HasPrefix(filepath.Base(parent), "hipbuild-support-")
}
