// Package integration tests the hipbuild program on real compilers.
package integration

import (
	"testing"

	"github.com/hipbuild/hipbuild/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
