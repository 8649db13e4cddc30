package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	yamlv2 "go.yaml.in/yaml/v2"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// syntaxError says why a section cannot be parsed. Its line counts from the section's start.
type syntaxError struct {
	line  int
	cause string
}

var (
	yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	codeFence   = regexp.MustCompile("(?m)^```")
	// The parser counts lines from 0 in these messages, while the scanner's count from 1.
	parserCause = lazy.Regexp(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)|^found undefined tag`)
)

// explainYAML finds the line of a parser's error, and words it without any text from the file.
func explainYAML(text []byte, err error) *syntaxError {
	line, cause := splitMessage(err)
	if anchor, ok := strings.CutPrefix(cause, "unknown anchor '"); ok {
		alias := "*" + strings.TrimSuffix(anchor, "' referenced")
		return &syntaxError{
			lineAt(text, bytes.Index(text, []byte(alias))),
			"invalid YAML: an alias has no anchor earlier in its document; if the value is text that starts with *, quote it",
		}
	}
	switch {
	case strings.HasPrefix(cause, "exceeded max depth"):
		return &syntaxError{line, errDepth.Error()}
	case cause == "control characters are not allowed":
		line = lineAt(text, bytes.IndexFunc(text, func(r rune) bool {
			return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r)
		}))
	case cause == "could not find expected ':'", cause == "found unexpected end of stream":
		// The line is where the unfinished key or string starts, which is the one to look at.
	default:
		// Version 3 names the start of the enclosing block, which can be far away; version 2 names the place itself.
		if err := yamlv2.Unmarshal(text, &struct{}{}); err != nil {
			if exact, same := splitMessage(err); same == cause {
				line = exact
			}
		}
	}
	switch nbsp := bytes.Index(text, []byte(":\u00a0")); {
	case codeFence.Match(text) && strings.Contains(cause, "cannot start any token"):
		cause += " (remove the ``` lines of a Markdown code block)"
	case strings.Contains(cause, "cannot start any token"):
		cause += " (a tab in the indentation, or a value that needs quotes)"
	case nbsp >= 0 && lineAt(text, nbsp) <= line:
		cause += " (line " + strconv.Itoa(lineAt(text, nbsp)) + " of the document has a no-break space after a colon; use a plain space)"
	}
	return &syntaxError{min(line, lineAt(text, len(text)-1)), "invalid YAML: " + cause}
}

func splitMessage(err error) (line int, cause string) {
	match := yamlMessage.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	if line == 0 || parserCause().MatchString(match[2]) {
		line++
	}
	return line, match[2]
}

// lineAt returns the line that holds the byte at offset; a negative offset gives the first.
func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n"))
}
