package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/keelson-dev/keelson/internal/plan"
)

const (
	// A text shows this many fields of one object, lines of one field, and characters of one value. JSON has them all.
	shownFields, shownLines, shownWidth = 25, 40, 160
)

var marks = map[plan.Action]string{
	plan.Create: "+", plan.Upgrade: "~", plan.Update: "~", plan.Adopt: "=", plan.Move: ">", plan.Remove: "-", plan.Delete: "-", plan.Run: "*", plan.Nothing: " ",
}

// line is one line of a plan's details. Its mark says what sort of change it tells of.
type line struct {
	depth      int
	mark, text string
}

func summaryOf(p *plan.Plan) string {
	if !p.Changes() && len(p.Refusals()) > 0 {
		return fmt.Sprintf("Refused: %s is not up to date, and nothing would be changed.", p.Set)
	}
	if !p.Changes() && p.Differs() {
		return fmt.Sprintf("No changes, but %s is not as its manifests say.", p.Set)
	}
	if !p.Changes() {
		return fmt.Sprintf("No changes: %s is up to date.", p.Set)
	}
	var parts []string
	for _, action := range []plan.Action{plan.Create, plan.Upgrade, plan.Adopt, plan.Move, plan.Remove} {
		if n := p.Summary[action]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", n, action))
		}
	}
	if n := p.Summary[plan.Nothing]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", n))
	}
	return fmt.Sprintf("Plan for %s: %s.", p.Set, strings.Join(parts, ", "))
}

func risksOf(p *plan.Plan) (risks []string) {
	for _, planned := range p.Addons {
		for _, risk := range planned.Risks {
			risks = append(risks, printable(fmt.Sprintf("%s: %s", risk.Object, risk.Message)))
		}
	}
	return risks
}

func headingOf(planned *plan.Addon) string {
	heading := planned.String()
	if planned.Action != plan.Nothing {
		heading = string(planned.Action) + " " + heading
	}
	if planned.Detail != "" {
		heading += " (" + planned.Detail + ")"
	}
	return printable(heading)
}

func detailsOf(planned *plan.Addon) (lines []line) {
	if len(planned.Values) > 0 {
		lines = append(lines, line{0, "~", "values: " + strings.Join(planned.Values, ", ")})
	}
	for _, change := range planned.Objects {
		text := change.String()
		switch {
		case change.From != "":
			text += ", from " + change.From
		case change.Action == plan.Run:
			text += " (hook)"
		}
		lines = append(lines, line{0, marks[change.Action], text})
		lines = append(lines, linesOfFields(change.Fields)...)
		if len(change.Regenerated) > 0 {
			lines = append(lines, line{1, " ", "generated anew at each upgrade: " + strings.Join(change.Regenerated, ", ")})
		}
		if change.KnownAfterApply != "" {
			lines = append(lines, line{1, "?", "known after apply: " + change.KnownAfterApply})
		}
	}
	for _, drift := range planned.Drifted {
		lines = append(append(lines, line{0, "!", drift.Note}), linesOfFields(drift.Fields)...)
		if drift.Missing {
			lines = append(lines, line{1, " ", "it is gone"})
		}
	}
	if planned.KnownAfterApply != "" {
		lines = append(lines, line{0, "?", "known after apply: " + planned.KnownAfterApply})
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
	case strings.Contains(before+after, "\n"):
		return append([]line{{1, "~", field.Path + ":"}}, changedLines(before, after)...)
	case field.Before == nil:
		return []line{{1, "+", field.Path + ": " + brief(field.After)}}
	case field.After == nil:
		return []line{{1, "-", field.Path + ": " + brief(field.Before)}}
	case before != "" && before == after: // Both are masked.
		return []line{{1, "~", field.Path + ": " + before}}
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

func cut(text string) string {
	if runes := []rune(text); len(runes) > shownWidth {
		return string(runes[:shownWidth]) + "…"
	}
	return text
}

// printPlan writes the summary, what hurts, and then each add-on that there is something to say about.
func printPlan(w io.Writer, p *plan.Plan, color bool) error {
	out := bufio.NewWriter(w)
	put := func(l line) {
		text := l.mark + " " + printable(l.text)
		if code := map[string]string{"+": "32", "-": "31", "~": "33", "!": "1;31", ">": "36", "=": "36"}[l.mark]; color && code != "" {
			text = "\x1b[" + code + "m" + text + "\x1b[0m"
		}
		fmt.Fprintln(out, strings.Repeat("    ", l.depth)+text)
	}
	fmt.Fprintln(out, summaryOf(p))
	for i, risk := range risksOf(p) {
		if i == 0 {
			fmt.Fprintln(out)
		}
		put(line{0, "!", risk})
	}
	for _, planned := range p.Addons {
		details := detailsOf(planned)
		if planned.Action == plan.Nothing && len(details) == 0 {
			continue
		}
		fmt.Fprintln(out)
		put(line{0, marks[planned.Action], headingOf(planned)})
		for _, l := range details {
			put(line{l.depth + 1, l.mark, l.text})
		}
	}
	return out.Flush()
}

var markdownSyntax, backticks = regexp.MustCompile("[\\\\`*_~|<>&#@$!\\[\\]]"), regexp.MustCompile("`+")

// printPlanMarkdown writes a comment for a pull request. No text of a manifest or a cluster can become markup.
func printPlanMarkdown(w io.Writer, p *plan.Plan) error {
	out := bufio.NewWriter(w)
	escape := func(text string) string {
		return markdownSyntax.ReplaceAllStringFunc(text, func(special string) string { return fmt.Sprintf("&#%d;", special[0]) })
	}
	fmt.Fprintf(out, "**%s**\n", escape(summaryOf(p)))
	for i, risk := range risksOf(p) {
		if i == 0 {
			fmt.Fprint(out, "\n> [!WARNING]\n")
		}
		fmt.Fprintf(out, "> - %s\n", escape(risk))
	}
	for _, planned := range p.Addons {
		var body strings.Builder
		for _, l := range detailsOf(planned) {
			fmt.Fprintf(&body, "%s %s%s\n", strings.Replace(l.mark, "~", "!", 1), strings.Repeat("    ", l.depth), printable(l.text))
		}
		if planned.Action == plan.Nothing && body.Len() == 0 {
			continue
		}
		fence := "```"
		for _, run := range backticks.FindAllString(body.String(), -1) {
			fence = max(fence, run+"`")
		}
		fmt.Fprintf(out, "\n<details><summary>%s</summary>\n\n%sdiff\n%s%s\n\n</details>\n", escape(headingOf(planned)), fence, &body, fence)
	}
	return out.Flush()
}
