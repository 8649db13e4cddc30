package cli

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMarkdownIsCutCleanly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := func(most int) (all []line) {
		for range random.IntN(most) {
			all = append(all, line{random.IntN(3), "~", strings.Repeat("é<", random.IntN(60))})
		}
		return all
	}
	cuts := 0
	for range 60 {
		r := report{summary: "summary", lists: []list{{alert: "NOTE", lines: lines(1 << random.IntN(9))}}}
		for i := range random.IntN(1 << random.IntN(8)) {
			r.sections = append(r.sections, section{"~", fmt.Sprint("add-on ", i), lines(1 << random.IntN(7))})
		}
		const limit = 6000
		whole, text := r.markdown(1<<30), r.markdown(limit)
		opened := strings.Count(text, "<details>")
		switch {
		case len(text) > limit || !utf8.ValidString(text):
			t.Fatalf("%d bytes:\n%s", len(text), text)
		case strings.Count(text, "</details>") != opened || strings.Count(text, "```") != 2*opened:
			t.Fatalf("a section is left open:\n%s", text)
		case (text == whole) != (len(whole) <= limit) || strings.HasSuffix(text, cutNotice) == (text == whole):
			t.Fatalf("of %d bytes it made:\n%s", len(whole), text)
		case opened < min(len(r.sections), 20):
			t.Fatalf("only %d of %d add-ons keep a section:\n%s", opened, len(r.sections), text)
		case text != whole:
			cuts++
		}
	}
	if cuts < 10 {
		t.Errorf("only %d reports were long enough to be cut", cuts)
	}
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	const hostile = "</code></summary>[a](https://example.com) @all #1 www.example.com\n```"
	text := report{summary: hostile, lists: []list{{alert: "NOTE", lines: []line{{0, "!", hostile}}}}, sections: []section{{"~", hostile, []line{{0, "~", hostile}}}}}.markdown(commentLimit)
	outside, fenced, _ := strings.Cut(text, "\n````diff\n")
	for _, markup := range []string{"</code></summary>[", "[a]", "://", "@", " #1", "www.", "`"} {
		if strings.Contains(outside, markup) {
			t.Errorf("%q is not escaped:\n%s", markup, text)
		}
	}
	if strings.Count(fenced, "\n") != 4 || !strings.HasSuffix(fenced, " ```\n````\n\n</details>\n") {
		t.Errorf("the text is not on one line within a longer fence:\n%s", text)
	}
}
