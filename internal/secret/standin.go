package secret

import (
	"encoding/base64"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// SameShape returns a stand-in for a string or a number, in which every letter and digit is another.
// Length and punctuation stay, so that a template that parses the value can parse the stand-in.
func SameShape(value any) any {
	return standIn(value, shift, func(n float64) float64 {
		if n >= 2 {
			return n - 1
		}
		return n + 1
	})
}

// OtherShape returns a stand-in that also differs in its length and its punctuation.
func OtherShape(value any) any {
	return standIn(value, func(text string) string {
		return "q" + strings.Map(func(r rune) rune {
			if r == '\n' || unicode.IsLetter(r) || unicode.IsDigit(r) {
				return r
			}
			return 'x'
		}, shift(shift(text))) + "qq"
	}, func(n float64) float64 { return math.Abs(n)*10 + 17 })
}

func standIn(value any, text func(string) string, number func(float64) float64) any {
	switch value := value.(type) {
	case int64:
		return int64(number(float64(value)))
	case float64:
		return number(value)
	case string:
		if plain, encoded := decodeText(value); encoded {
			return base64.StdEncoding.EncodeToString([]byte(text(plain)))
		} else if value != "" {
			return text(value)
		}
	}
	return value
}

// decodeText reads a text in base64, whose stand-in a template must be able to decode too.
func decodeText(encoded string) (text string, ok bool) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	text = string(data)
	return text, err == nil && text != "" && utf8.Valid(data) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) })
}

// shift keeps hexadecimal digits hexadecimal.
func shift(text string) string {
	shifted := strings.Map(func(r rune) rune {
		for _, class := range []string{"123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"} {
			if at := strings.IndexRune(class, r); at >= 0 {
				return rune(class[(at+1)%len(class)])
			}
		}
		switch {
		case r == '0':
			return '1'
		case r > unicode.MaxASCII:
			return 'u'
		}
		return r
	}, text)
	if shifted == text {
		return strings.Repeat("x", len(text))
	}
	return shifted
}
