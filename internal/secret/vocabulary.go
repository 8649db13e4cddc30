package secret

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
)

// Vocabulary holds the words of inputs that are not secret. It decides where there is no rendering to
// compare with: a text with any other word may have been made from a secret.
type Vocabulary map[string]bool

var (
	word  = regexp.MustCompile(`[\pL\pN]+`)
	token = regexp.MustCompile(`[^\s"'` + "`" + `]+`)
)

// Add takes in the words of the texts.
func (v Vocabulary) Add(texts ...string) {
	for _, text := range texts {
		for _, each := range word.FindAllString(text, -1) {
			v[each] = true
		}
	}
}

// Has reports whether all words of a text are known.
func (v Vocabulary) Has(text string) bool {
	return !slices.ContainsFunc(word.FindAllString(text, -1), func(each string) bool { return !v[each] })
}

// Redact masks each run of a text, between spaces or quotes, that has an unknown word.
func (v Vocabulary) Redact(text string) string {
	return token.ReplaceAllStringFunc(text, func(run string) string {
		if v.Has(strings.ReplaceAll(run, `\n`, " ")) {
			return run
		}
		return object.Masked
	})
}
