package secret

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

// Vocabulary holds the words of inputs that are not secret. It decides where there is no rendering to
// compare with: a text with any other word may have been made from a secret.
type Vocabulary map[string]bool

var (
	word  = lazy.Regexp(`[\pL\pN]+`)
	token = regexp.MustCompile(`[^\s"'` + "`" + `]+`)
)

// Add takes in the words of the texts.
func (v Vocabulary) Add(texts ...string) {
	for _, text := range texts {
		for _, each := range word().FindAllString(text, -1) {
			v[each] = true
		}
	}
}

// Has reports whether all words of a text are known.
func (v Vocabulary) Has(text string) bool {
	return !slices.ContainsFunc(word().FindAllString(text, -1), func(each string) bool { return !v[each] })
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

var ordinaryWord = lazy.Regexp(`^([A-Z]{1,4}|[A-Z]*[a-z]{2,}([A-Z]+[a-z]{2,})*)$`)

// MayQuote reports whether a message has a word of the objects that is neither ordinary nor part of a
// name, and so could be what a template made of a secret.
func MayQuote(message string, objects []*object.Object) bool {
	return slices.ContainsFunc(word().FindAllString(message, -1), func(part string) bool {
		if !fault.Distinctive(part) || ordinaryWord().MatchString(part) ||
			slices.ContainsFunc(objects, func(o *object.Object) bool { return strings.Contains(o.Namespace+"/"+o.Name, part) }) {
			return false
		}
		return slices.ContainsFunc(objects, func(o *object.Object) bool {
			data, _ := o.MarshalJSON() // It is kept as JSON.
			return o.Ref().GroupKind() != object.CRD && bytes.Contains(data, []byte(part))
		})
	})
}
