package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
)

const (
	// A text shows this many fields of one object, lines of one field, and characters of one value. JSON has them all.
	shownFields, shownLines, shownWidth = 25, 40, 160
)

var marks = map[plan.Action]string{
	plan.Create: "+", plan.Upgrade: "~", plan.Update: "~", plan.Adopt: "=", plan.Move: ">", plan.Remove: "-", plan.Delete: "-", plan.Run: "*", plan.Nothing: " ",
}

func summaryOf(p *plan.Plan) string {
	if !p.Changes() && len(p.Refusals()) > 0 {
		return fmt.Sprintf("Refused: %s is not up to date, and nothing would be changed.", p.Set)
	}
	if !p.Changes() && p.Differs() {
		return fmt.Sprintf("No changes, but %s differs from its manifests.", p.Set)
	}
	if !p.Changes() {
		return fmt.Sprintf("No changes: %s is up to date.", p.Set)
	}
	return fmt.Sprintf("Plan for %s: %s.", p.Set, countsOf(p))
}

func countsOf(p *plan.Plan) string {
	var parts []string
	for _, action := range []plan.Action{plan.Create, plan.Upgrade, plan.Adopt, plan.Move, plan.Remove} {
		if n := p.Summary[action]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, action))
		}
	}
	if n := p.Summary[plan.Nothing]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", n))
	}
	return strings.Join(parts, ", ")
}

// reportOfPlan has the summary, what hurts, and then each add-on that there is something to say about.
func reportOfPlan(p *plan.Plan) report {
	risks := list{alert: "WARNING"}
	for _, planned := range p.Addons {
		for _, risk := range planned.Risks {
			risks.lines = append(risks.lines, line{0, "!", risk.Object.String() + ": " + risk.Message})
		}
	}
	return report{summary: summaryOf(p), lists: []list{risks}, sections: sectionsOf(p, "known after apply: ")}
}

// sectionsOf puts unknown before the reason why something cannot be told.
func sectionsOf(p *plan.Plan, unknown string) (sections []section) {
	for _, planned := range p.Addons {
		if details := detailsOf(planned, unknown); planned.Action != plan.Nothing || len(details) > 0 {
			sections = append(sections, section{marks[planned.Action], headingOf(planned), details})
		}
	}
	return sections
}

func headingOf(planned *plan.Addon) string {
	heading := planned.String()
	if planned.Action != plan.Nothing {
		heading = string(planned.Action) + " " + heading
	}
	if planned.Detail != "" {
		heading += " (" + planned.Detail + ")"
	}
	return heading
}

func detailsOf(planned *plan.Addon, unknown string) (lines []line) {
	if len(planned.Values) > 0 {
		lines = append(lines, line{0, "~", "values: " + strings.Join(planned.Values, ", ")})
	}
	folded := 0
	for _, change := range planned.Objects {
		fields := slices.DeleteFunc(slices.Clone(change.Fields), plan.Field.IsRoutine)
		if len(fields) < len(change.Fields) {
			folded++
			if len(fields)+len(change.Regenerated) == 0 && change.Action == plan.Update && change.KnownAfterApply == "" {
				continue
			}
		}
		text := change.String()
		switch {
		case change.From != "":
			text += ", from " + change.From
		case change.Action == plan.Run:
			text += " (hook)"
		}
		lines = append(lines, line{0, marks[change.Action], text})
		lines = append(lines, linesOfFields(fields)...)
		if len(change.Regenerated) > 0 {
			lines = append(lines, line{1, " ", "regenerated at each upgrade: " + strings.Join(change.Regenerated, ", ")})
		}
		if change.KnownAfterApply != "" {
			lines = append(lines, line{1, "?", unknown + change.KnownAfterApply})
		}
	}
	if folded > 0 {
		lines = append(lines, line{0, "~", "version labels or checksums of " + plural(folded, "object")})
	}
	for _, drift := range planned.Drifted {
		lines = append(append(lines, line{0, "!", drift.Note}), linesOfFields(drift.Fields)...)
		if drift.Missing {
			lines = append(lines, line{1, " ", "it is gone"})
		}
	}
	if planned.KnownAfterApply != "" {
		lines = append(lines, line{0, "?", unknown + planned.KnownAfterApply})
	}
	for _, note := range planned.Notes {
		lines = append(lines, line{0, " ", "note: " + note})
	}
	return lines
}

func linesOfFields(fields []plan.Field) (lines []line) {
	for _, field := range fields[:min(len(fields), shownFields)] {
		lines = append(lines, linesOf(field)...)
	}
	if more := len(fields) - shownFields; more > 0 {
		lines = append(lines, line{1, " ", "and " + plural(more, "more field")})
	}
	return lines
}

func linesOf(field plan.Field) []line {
	before, _ := field.Before.(string)
	after, _ := field.After.(string)
	switch {
	case before == after && strings.Contains(before, "\n"): // Only masked parts differ.
		return []line{{1, "~", field.Path + ": " + object.Masked}}
	case before != "" && before == after:
		return []line{{1, "~", field.Path + ": " + before}}
	case strings.Contains(before+after, "\n"):
		return append([]line{{1, "~", field.Path + ":"}}, changedLines(before, after)...)
	case field.Before == nil:
		return []line{{1, "+", field.Path + ": " + brief(field.After)}}
	case field.After == nil:
		return []line{{1, "-", field.Path + ": " + brief(field.Before)}}
	}
	return []line{{1, "~", field.Path + ": " + brief(field.Before) + " -> " + brief(field.After)}}
}

func changedLines(before, after string) (lines []line) {
	old, next := strings.FieldsFunc(before, isNewline), strings.FieldsFunc(after, isNewline)
	for _, step := range difflib.NewMatcher(old, next).GetOpCodes() {
		if step.Tag == 'e' {
			continue
		}
		for _, text := range old[step.I1:step.I2] {
			lines = append(lines, line{2, "-", cut(text)})
		}
		for _, text := range next[step.J1:step.J2] {
			lines = append(lines, line{2, "+", cut(text)})
		}
	}
	if more := len(lines) - shownLines; more > 0 {
		return append(lines[:shownLines], line{2, " ", "and " + plural(more, "more line")})
	}
	return lines
}

func isNewline(r rune) bool { return r == '\n' }

// brief writes a value as JSON, less the quotes of a text that cannot be mistaken for anything else.
func brief(value any) string {
	if text, ok := value.(string); ok && text != "" && text == strings.TrimSpace(text) && !json.Valid([]byte(text)) {
		return cut(text)
	}
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was read from JSON.
	return cut(strings.TrimSpace(data.String()))
}

func cut(text string) string { return cutAt(text, shownWidth) }

func cutAt(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width]) + "…"
	}
	return text
}
