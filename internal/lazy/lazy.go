// Package lazy keeps work out of the program's start, which every command pays for.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp is regexp.MustCompile at first use. It is for a pattern with many alternatives or a counted repetition.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
