// Package integration tests the hipbuild program on real compilers.
package integration

import (
	"testing"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
