package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// report is a plan or a diff in words, before it is given a format.
type report struct {
	summary string
	// lists have what a reader must see first, and sections the details of each add-on.
	lists    []list
	sections []section
}

// list is left out if it has no lines. alert is its sort, as GitHub's Markdown has it.
type list struct {
	title, alert string
	lines        []line
}

type section struct {
	mark, heading string
	lines         []line
}

// line is one line of a report. Its mark says what sort of change it tells of.
type line struct {
	depth      int
	mark, text string
}

// printReport writes a result as data, or its report as text or Markdown.
func (f format) printReport(w io.Writer, result any, r report) error {
	switch f {
	case "", "text":
		return r.printText(w, usesColor(w))
	case "markdown":
		_, err := io.WriteString(w, r.markdown(commentLimit))
		return err
	}
	return f.print(w, result, nil)
}

var colorsOfMarks = map[string]string{"+": "32", "-": "31", "~": "33", "!": "1;31", "x": "1;31", ">": "36", "=": "36"}

func (r report) printText(w io.Writer, color bool) error {
	out := bufio.NewWriter(w)
	put := func(depth int, l line) {
		text := l.mark + " " + printable(l.text)
		if code := colorsOfMarks[l.mark]; color && code != "" {
			text = "\x1b[" + code + "m" + text + "\x1b[0m"
		}
		fmt.Fprintln(out, strings.Repeat("    ", depth+l.depth)+text)
	}
	fmt.Fprintln(out, printable(r.summary))
	for _, each := range r.lists {
		if len(each.lines) > 0 {
			fmt.Fprintln(out)
		}
		if len(each.lines) > 0 && each.title != "" {
			fmt.Fprintln(out, printable(each.title))
		}
		for _, l := range each.lines {
			put(0, l)
		}
	}
	for _, each := range r.sections {
		fmt.Fprintln(out)
		put(0, line{0, each.mark, each.heading})
		for _, l := range each.lines {
			put(1, l)
		}
	}
	return out.Flush()
}
