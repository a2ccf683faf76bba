package diag

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a slip for, or "".
// Case, underscores and hyphens cost nothing, so product_id finds ProductID.
func Nearest(word string, candidates []string) string {
	word = fold(word)
	best, limit := "", min(len(word)/2, 2)
	for _, c := range candidates {
		if distance := levenshtein.ComputeDistance(word, fold(c)); distance <= limit {
			best, limit = c, distance-1
		}
	}
	return best
}

func fold(word string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(word, "_", ""), "-", ""))
}
