package workflow

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
)

func TestProgressCallsNoOldRevisionReady(t *testing.T) {
	// A state that ends in "." is seen while all is at rest.
	for seen, want := range map[string]string{
		"Ready Checking Applying Progressing Ready": "Checking Checking Applying Progressing Ready",
		"Ready Ready. Ready":                        "Checking Ready Ready",
		"Waiting. Ready Applying Ready":             "Waiting Checking Applying Ready",
		"Progressing. Ready":                        "Progressing Ready",
		"Progressing Ready Failed":                  "Progressing Checking Failed",
	} {
		var shown []string
		filter := readyFilter{}
		for word := range strings.FieldsSeq(seen) {
			name, atRest := strings.CutSuffix(word, ".")
			state := addon.State(name)
			status := addon.Status{State: state, Ready: state == addon.Ready, Applied: state == addon.Ready || state == addon.Progressing}
			shown = append(shown, string(filter.apply([]engine.Row{{Outcome: addon.Outcome{Status: status}}}, atRest)[0].State))
		}
		if got := strings.Join(shown, " "); got != want {
			t.Errorf("%s: got %s, want %s", seen, got, want)
		}
	}
}
