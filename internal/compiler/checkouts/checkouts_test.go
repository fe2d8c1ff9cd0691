package checkouts

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAConversionsNameCanHoldAPath(t *testing.T) {
	for tokens, want := range map[string]bool{
		"struct A { operator decltype(l)() const { if (x) { } n = sizeof(__func__); return l; } };": true,
		"struct A { operator bool() const { return true; } int f() { return sizeof(__func__); } };": false,
		"struct A { operator bool(); int operator+(A) { return sizeof(__FUNCTION__); } };":          false,
	} {
		assert.Equal(t, want, namesAConversion([]byte(tokens)), tokens)
	}
}
