package diag

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestWord bounds the cost of a comparison, which is the product of two lengths.
const longestWord = 200

// Closest returns the candidate that word most likely misspells, or "".
func Closest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, bestCost := "", 2*max(2, len(word)/3)+1
	for _, candidate := range candidates {
		if len(word) > longestWord || len(candidate) > 2*longestWord {
			continue
		}
		lower := strings.ToLower(candidate)
		cost := 2 * levenshtein.ComputeDistance(word, lower)
		if isTransposed(word, lower) {
			cost = 1 // the likeliest slip, which the distance counts as two edits
		}
		if cost < bestCost {
			best, bestCost = candidate, cost
		}
	}
	return best
}

func isTransposed(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := 0; i+1 < len(a); i++ {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
