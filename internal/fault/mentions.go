package fault

import (
	"encoding/json"
	"strings"
)

// Mentions reports whether Redact would remove anything from the strings of a value.
func Mentions(value any, secrets []string) bool { return len(Mentioned(value, secrets)) > 0 }

// Mentioned picks the secrets that Redact would find in the strings of a value. It is much quicker
// than trying each secret on each string.
func Mentioned(value any, secrets []string) (found []string) {
	if len(secrets) == 0 {
		return nil
	}
	var plain any
	data, _ := json.Marshal(value) // What cannot be written cannot be shown either.
	_ = json.Unmarshal(data, &plain)
	text := strings.Join(Leaves(plain), "\n")
	for _, secret := range secrets {
		if Redact(text, []string{secret}) != text {
			found = append(found, secret)
		}
	}
	return found
}
