package secret

import (
	"regexp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
)

// hideSecretData masks, in place, the data of each Secret in a value: the object itself, or one that it holds as a template does.
func hideSecretData(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			hideSecretData(item)
		}
	case map[string]any:
		for key, child := range value {
			if text, isText := child.(string); isText {
				value[key] = withoutSecretData(text)
			}
			hideSecretData(child)
			if value["kind"] != object.Secret.Kind || (key != "data" && key != "stringData") {
				continue
			}
			entries, isMap := child.(map[string]any)
			for name := range entries {
				entries[name] = object.Masked
			}
			if !isMap && child != nil {
				value[key] = object.Masked
			}
		}
	}
}

var (
	secretKind = regexp.MustCompile(`\bkind["']?: *["']?Secret\b`)
	dataKey    = regexp.MustCompile(`\b(data|stringData)["']?:`)
	anyKey     = regexp.MustCompile(`^[ -]*["']?[\w.-]+["']?:(\s|$)`)
)

// withoutSecretData masks the data of the Secrets in a text. It goes by indentation, since a template is no YAML yet.
func withoutSecretData(text string) string {
	if !strings.Contains(text, object.Secret.Kind) {
		return text
	}
	documents := strings.Split(text, "\n---")
	for i, document := range documents {
		documents[i] = strings.Join(withoutDataLines(slices.Collect(strings.Lines(document))), "")
	}
	return strings.Join(documents, "\n---")
}

func withoutDataLines(lines []string) (kept []string) {
	indentOf := func(line string) int { return len(line) - len(strings.TrimLeft(line, " -")) }
	secretsAt := map[int]bool{}
	for _, line := range lines {
		if secretKind.MatchString(line) {
			secretsAt[indentOf(line)] = true
		}
	}
	dataAt := -1 // The indentation of the key whose lines are being dropped.
	for _, line := range lines {
		indent := indentOf(line)
		if dataAt >= 0 && (indent > dataAt || !anyKey.MatchString(line)) {
			continue
		}
		dataAt = -1
		if key := dataKey.FindStringIndex(line); key != nil && secretsAt[indent] {
			line, dataAt = line[:key[1]]+" "+object.Masked+line[len(strings.TrimSuffix(line, "\n")):], indent
		}
		kept = append(kept, line)
	}
	return kept
}
