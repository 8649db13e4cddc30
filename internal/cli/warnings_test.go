package cli

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestWarningsOfAddonsAreFoldedWhateverObjectTheyName(t *testing.T) {
	var rows []engine.Row
	for _, name := range []string{"a", "b"} {
		row := engine.Row{Ref: object.Ref{Kind: "AddonSet", Name: name}, Outcome: addon.Outcome{Set: &addon.SetOutcome{}}}
		for _, member := range []string{name, name + "-more"} {
			ref := object.NewRef(object.ConfigMap, "web", member)
			row.Set.Members, row.Warnings = append(row.Set.Members, addon.Member{Ref: ref}), append(row.Warnings, ref.String()+" is not updated")
		}
		row.Warnings = append(row.Warnings, "is \x1b odd")
		rows = append(rows, row)
	}
	var got strings.Builder
	warningPrinter{stderr: &got}.print(warningsOfRows(rows))
	want := `warning: AddonSet a: ConfigMap web/a is not updated (and 3 more like it)
warning: AddonSet a: is   odd
warning: AddonSet b: is   odd
note: 3 similar lines are hidden; --all-warnings prints them
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestEachErrorBeginsWithTheWord(t *testing.T) {
	var got strings.Builder
	printError(&got, "these remain:\n  one\n\ttwo\nno cluster\n")
	if want := "error: these remain:\n  one\n two\nerror: no cluster\n"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
