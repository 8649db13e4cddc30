package cli

import (
	"fmt"
	"sort"
	"strings"

	"github.com/keelson-dev/keelson/internal/lazy"
)

const (
	// commentLimit is a little below what GitHub takes in a comment. It is counted in bytes, which are never fewer than characters.
	commentLimit = 65_000
	// longestLine keeps one message from taking the room of all others.
	longestLine = 2_000

	cutNotice = "\n_This is cut to fit a comment. For all of it, run the command without `-o markdown`._\n"
)

var (
	// markdownSyntax also matches what makes an address a link.
	markdownSyntax = lazy.Regexp("[\\\\`*_~|<>&#@$!\\[\\]]|://|(?i:www\\.)")
	backticks      = lazy.Regexp("`+")
)

// escape makes text of anything that could be markup.
func escape(text string) string {
	return markdownSyntax().ReplaceAllStringFunc(cutAt(printable(text), longestLine), func(special string) string {
		return fmt.Sprintf("&#%d;%s", special[0], special[1:])
	})
}

// code is escape for a text of a manifest or a cluster. Hosts look for mentions and references everywhere but in code.
func code(text string) string { return "<code>" + escape(text) + "</code>" }

// markdown returns a comment for a pull request, of at most limit bytes. It shortens the longest sections
// first, then leaves out the last ones, and shortens the lists only if they would take over half.
func (r report) markdown(limit int) string {
	head := func(most int) string {
		text := "**" + escape(r.summary) + "**\n"
		for _, each := range r.lists {
			text += each.markdown(most)
		}
		return text
	}
	body := func(sections []section, most int) string {
		var text strings.Builder
		for _, each := range sections {
			text.WriteString(each.markdown(most))
		}
		if left := len(r.sections) - len(sections); left > 0 {
			fmt.Fprintf(&text, "\nAnd %s.\n", plural(left, "more section"))
		}
		return text.String()
	}
	// No line takes less than a byte, so limit also bounds their number.
	whole := body(r.sections, limit)
	if text := head(limit) + whole; len(text) <= limit {
		return text
	}
	room := limit - len(cutNotice)
	top := head(largest(limit, func(most int) bool { return len(head(most)) <= max(room/2, room-len(whole)) }))
	room -= len(top)
	sections := r.sections[:largest(len(r.sections), func(n int) bool { return len(body(r.sections[:n], 0)) <= room })]
	return top + body(sections, largest(limit, func(most int) bool { return len(body(sections, most)) <= room })) + cutNotice
}

// largest returns a number up to n that fits and whose successor does not, or 0.
func largest(n int, fits func(int) bool) int {
	return sort.Search(n, func(i int) bool { return !fits(i + 1) })
}

// first returns at most so many lines, and one that counts the rest.
func first(lines []line, most int) []line {
	if more := len(lines) - most; more > 0 {
		return append(lines[:most:most], line{0, " ", "and " + plural(more, "more line")})
	}
	return lines
}

func (l list) markdown(most int) string {
	if len(l.lines) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n> [!%s]\n", l.alert)
	if l.title != "" {
		fmt.Fprintf(&text, "> %s\n", escape(l.title))
	}
	for _, each := range first(l.lines, most) {
		fmt.Fprintf(&text, "> %s- %s\n", strings.Repeat("  ", each.depth), code(each.text))
	}
	return text.String()
}

func (s section) markdown(most int) string {
	var body strings.Builder
	for _, l := range first(s.lines, most) {
		fmt.Fprintf(&body, "%s %s%s\n", strings.Replace(l.mark, "~", "!", 1), strings.Repeat("    ", l.depth), cutAt(printable(l.text), longestLine))
	}
	fence := "```"
	for _, run := range backticks().FindAllString(body.String(), -1) {
		fence = max(fence, run+"`")
	}
	return fmt.Sprintf("\n<details><summary>%s</summary>\n\n%sdiff\n%s%s\n\n</details>\n", code(s.heading), fence, &body, fence)
}
