package fault

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// shortestSecret keeps values such as "1" and "on" from blanking out ordinary text.
const shortestSecret = 4

// Redact removes the secrets from text: as they are, quoted, in base64, and line by line.
func Redact(text string, secrets []string) string {
	var found []string
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		forms := append(strings.Split(secret, "\n"), secret, quoted[1:len(quoted)-1])
		if len(secret) >= shortestSecret {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
		for _, form := range forms {
			if form = strings.TrimSpace(form); len(form) >= shortestSecret && strings.Contains(text, form) {
				found = append(found, form)
			}
		}
	}
	// Longest first, so that no part of a secret is left around a shorter one.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range found {
		text = strings.ReplaceAll(text, form, "***")
	}
	return text
}

// Leaves returns every string and number in a tree of decoded JSON, for Redact.
func Leaves(value any) []string {
	var leaves []string
	switch v := value.(type) {
	case map[string]any:
		for _, child := range v {
			leaves = append(leaves, Leaves(child)...)
		}
	case []any:
		for _, child := range v {
			leaves = append(leaves, Leaves(child)...)
		}
	case string:
		leaves = []string{v}
	case int64:
		leaves = []string{strconv.FormatInt(v, 10)}
	case float64:
		leaves = []string{strconv.FormatFloat(v, 'f', -1, 64), strconv.FormatFloat(v, 'g', -1, 64)}
	}
	return leaves
}

// RedactValues applies Redact to every string in a tree of decoded JSON, in place.
func RedactValues(value any, secrets []string) any {
	if len(secrets) == 0 {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		for key, child := range v {
			v[key] = RedactValues(child, secrets)
		}
	case []any:
		for i, child := range v {
			v[i] = RedactValues(child, secrets)
		}
	case string:
		return Redact(v, secrets)
	}
	return value
}

// A user's name alone is no secret, except over HTTP, where it is how tokens are written.
var urlLogin = regexp.MustCompile(`(?i)(https?://)[^\s"/]+@|(://)[^\s"/:]*:[^\s"/]*@`)

// HideLogins removes the credentials from the URLs in a text.
func HideLogins(text string) string { return urlLogin.ReplaceAllString(text, "$1$2***@") }
