package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestOnlyFailuresThatMayBeOursAreTriedWhole(t *testing.T) {
	for words, again := range map[string]bool{
		"\x1b[1ma.hip:1:2: \x1b[0m\x1b[0;1;31merror: \x1b[0mexpected ';'": false,
		"ld.lld: error: undefined hidden symbol: f(int)":                  false,
		"a.o: undefined reference to `_Z1fv'":                             false,
		"ld.lld: error: undefined hidden symbol: __hip_gpubin_handle_1":   true,
		"error: unknown argument: '-emit-llvm-uselists'":                  true,
		"": true,
	} {
		assert.Equal(t, again, mightSucceedWhole(&runner.Failure{Record: &runner.Record{Output: words}}), words)
	}
}

func TestNVCCsErrorsInTheProjectAreNotTriedAgain(t *testing.T) {
	for words, again := range map[string]bool{
		`k.cu(3): error: identifier "x" is undefined`: false, "nvlink error   : Undefined reference to '_Z1ff' in 'k.o'": false,
		"ptxas fatal   : Unknown option '-new'": true,
	} {
		assert.Equal(t, again, mightSucceedWhole(&runner.Failure{Record: &runner.Record{Output: words}}), words)
	}
}
