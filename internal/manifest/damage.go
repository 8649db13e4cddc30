package manifest

import (
	"bytes"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// This file recognises what a failed download or checkout leaves in place of a manifest.

const (
	causeLFS       = "this is a Git LFS pointer, not the file's content; run git lfs pull, or take the file out of LFS"
	causeWebPage   = "this is an HTML or XML page, not a manifest; restore the file or delete it"
	causeHTTPError = "this is a server's error message, not a manifest; restore the file or delete it"
)

var (
	webPage   = lazy.Regexp(`(?i)\A\s*<(!doctype|\?xml|html|head|body|title|h1|error)[\s>]`)
	errorPage = lazy.Regexp(`(?i)<title>\s*(error )?[45]\d\d\b|<Error>\s*<Code>`)

	// serverError takes a millisecond to compile, which a command that reads no file need not pay.
	serverError = sync.OnceValue(func() *regexp.Regexp {
		status := `(HTTP/\S+ )?([45]\d\d:? (page )?)?(` + strings.Join(errorStatuses(), "|") + `)\.?`
		inJSON := `\{[^{}]{0,200}"(` + strings.Join(errorKeys, "|") + `)":\s*"` + status + `"[^{}]{0,200}\}`
		return regexp.MustCompile(`(?i)\A\s*(` + status + `|` + inJSON + `)\s*\z`)
	})

	// errorKeys are those under which APIs put the text of an error.
	errorKeys = []string{"message", "error", "errors", "detail"}
)

func errorStatuses() (texts []string) {
	for code := http.StatusBadRequest; code <= http.StatusNetworkAuthenticationRequired; code++ {
		if text := http.StatusText(code); text != "" {
			texts = append(texts, regexp.QuoteMeta(text))
		}
	}
	return texts
}

// IsLFSPointer reports whether data is what Git keeps in place of a file that is in LFS.
func IsLFSPointer(data []byte) bool {
	return bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/"))
}

// Damage returns why a text is neither a manifest nor a file of settings, or "".
func Damage(text []byte) string {
	switch {
	case IsLFSPointer(bytes.TrimSpace(text)):
		return causeLFS
	case webPage().Match(text):
		return causeWebPage
	case serverError().Match(text):
		return causeHTTPError
	}
	return ""
}

// resemblesError reports whether a map has the form of an API's error, or is a sentence with a colon in it.
func resemblesError(doc document) bool {
	const mostKeys = 6
	fields, _ := doc.value.(map[string]any)
	return len(fields) <= mostKeys && slices.ContainsFunc(slices.Collect(maps.Keys(fields)), func(key string) bool {
		key = strings.ToLower(key)
		if doc.isJSON {
			return slices.Contains(errorKeys, key)
		}
		return len(fields) == 1 && (key == "error" || key == "curl" || strings.Contains(key, " ") || strings.Trim(key, "0123456789") == "")
	})
}

// resemblesSettings reports whether a document that is no object could be a values file or the like.
func resemblesSettings(doc document) bool {
	switch value := doc.value.(type) {
	case []any:
		return len(value) > 0
	case map[string]any:
		partsOfObject := append([]string{"spec", "data"}, identityKeys...)
		return !resemblesError(doc) && slices.ContainsFunc(slices.Collect(maps.Keys(value)), func(key string) bool { return !slices.Contains(partsOfObject, key) })
	}
	return false
}
