package fault

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// shortestSecret keeps values such as "1" and "on" from blanking out ordinary text.
const shortestSecret = 4

var plainWord = regexp.MustCompile(`^([a-z]{0,11}|[0-9]{0,5})$`)

// Distinctive reports whether a text is unlikely to turn up inside another by chance. A short word
// in lower case and a short number are not.
func Distinctive(text string) bool {
	return len(text) >= shortestSecret && !plainWord.MatchString(text)
}

// Redact replaces the secrets in a message, also in their usual encodings. An occurrence that is part
// of one of the public texts stays, unless the message quotes it alone as a rejected value.
func Redact(text string, secrets []string, public ...string) string {
	if text == "" || len(secrets) == 0 {
		return text
	}
	hidden, lower := make([]bool, len(text)), lowerASCII(text)
	for _, secret := range secrets {
		for _, form := range spellings(secret) {
			searched, distinctive := text, Distinctive(form)
			if distinctive {
				searched, form = lower, lowerASCII(form)
			}
			for _, start := range occurrences(searched, form) {
				end := start + len(form)
				found := distinctive || (len(form) >= shortestSecret && isWord(text, start, end))
				if isRejectedValue(text, start, end) || (found && !isPublic(text, start, end, public)) {
					copy(hidden[start:end], slices.Repeat([]bool{true}, len(form)))
				}
			}
		}
	}
	var redacted strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			redacted.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			redacted.WriteString("***")
		}
	}
	return redacted.String()
}

// spellings returns a secret as it is, line by line, and as Go, JSON, URLs and base64 write it.
func spellings(secret string) []string {
	forms := append(strings.Split(secret, "\n"), secret)
	if len(secret) >= shortestSecret {
		quoted := strconv.Quote(secret)
		asJSON, _ := json.Marshal(secret) // Any string can be written.
		forms = append(forms, quoted[1:len(quoted)-1], string(asJSON[1:len(asJSON)-1]),
			url.QueryEscape(secret), url.PathEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	for i, form := range forms {
		forms[i] = strings.TrimSpace(form)
	}
	return slices.Compact(forms)
}

// lowerASCII keeps every byte at its offset, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c - 'A' + 'a'
		}
	}
	return string(lower)
}

func occurrences(text, part string) (starts []int) {
	for from := 0; part != ""; {
		at := strings.Index(text[from:], part)
		if at < 0 {
			break
		}
		starts, from = append(starts, from+at), from+at+1
	}
	return starts
}

func isWord(text string, start, end int) bool {
	isLetter := func(i int) bool { return i >= 0 && i < len(text) && 'a' <= text[i] && text[i] <= 'z' }
	isDigit := func(i int) bool { return i >= 0 && i < len(text) && '0' <= text[i] && text[i] <= '9' }
	if isDigit(start) {
		return !isDigit(start-1) && !isDigit(end)
	}
	return !isLetter(start-1) && !isLetter(end)
}

// isRejectedValue recognises the API server's `Invalid value: "x"` and `Invalid value: 7:`.
func isRejectedValue(text string, start, end int) bool {
	before, after := text[:start], text[end:]
	return (strings.HasSuffix(before, `value: "`) && strings.HasPrefix(after, `"`)) || (strings.HasSuffix(before, "value: ") && strings.HasPrefix(after, ":"))
}

func isPublic(text string, start, end int, public []string) bool {
	return slices.ContainsFunc(public, func(known string) bool {
		return len(known) >= end-start && strings.Contains(text[max(0, end-len(known)):min(len(text), start+len(known))], known)
	})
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
