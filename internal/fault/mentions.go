package fault

import (
	"slices"
	"strings"
)

// Mentions reports whether a string or number in decoded JSON holds one of the secrets, in any spelling.
func Mentions(value any, secrets []string) bool {
	if len(secrets) == 0 {
		return false
	}
	text := strings.Join(Leaves(value), "\n")
	return slices.ContainsFunc(secrets, func(secret string) bool {
		return slices.ContainsFunc(spellings(secret), func(form string) bool { return len(form) >= shortestSecret && strings.Contains(text, form) })
	})
}
