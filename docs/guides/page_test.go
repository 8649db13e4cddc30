package guides

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/cli"
	"github.com/keelson-dev/keelson/internal/lazy"
)

// An action is what the runner does with a block.
type action int

const (
	runOnce action = iota
	runEventually
	runInBackground
	skip
	writeFile
	editFile
	showFile
)

// A block is a fenced block of a page, with the output that the page shows for it.
type block struct {
	line   int
	action action
	text   string
	path   string
	exit   int
	output string
}

var (
	markerLine  = lazy.Regexp(`^<!-- test: (\S+) ?(.*?) -->$`)
	pathComment = lazy.Regexp(`^# (\S*[./]\S+)\n`)
	codeSpan    = lazy.Regexp("`[^`]+`")
	shellWord   = lazy.Regexp(`(?:"[^"]*"|'[^']*'|[^\s"'])+`)
	varying     = lazy.Regexp(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?|\b(\d+(\.\d+)?(ms|s|m|h))+\b|\b[0-9a-f]{7,64}\b`)
)

// parsePage returns the blocks of a page. Its error begins with a line number.
func parsePage(page string) ([]*block, error) {
	var blocks []*block
	var marker, argument string
	lines := strings.Split(page, "\n")
	for i := 0; i < len(lines); i++ {
		line, number := strings.TrimSpace(lines[i]), i+1
		language, fenced := strings.CutPrefix(line, "```")
		var err error
		switch match := markerLine().FindStringSubmatch(line); {
		case fenced:
			indent, _, _ := strings.Cut(lines[i], "`")
			var text strings.Builder
			for i++; i < len(lines) && strings.TrimSpace(lines[i]) != "```"; i++ {
				text.WriteString(strings.TrimPrefix(lines[i], indent) + "\n")
			}
			blocks, err = addBlock(blocks, &block{line: number, text: text.String()}, language, marker, argument)
			marker, argument = "", ""
		case marker != "" && line != "":
			err = errors.New("a marker must be followed by a block")
		case match != nil:
			marker, argument = match[1], match[2]
		default:
			for _, span := range codeSpan().FindAllString(line, -1) {
				err = errors.Join(err, checkCommand(strings.Trim(span, "`"), false))
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%d: %w", number, err)
		}
	}
	return blocks, nil
}

func addBlock(blocks []*block, b *block, language, marker, argument string) (_ []*block, err error) {
	named := pathComment().FindStringSubmatch(b.text)
	switch {
	case marker == "skip" && argument != "":
		b.action = skip
		for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", " ")) {
			err = errors.Join(err, checkCommand(line, true))
		}
	case marker == "file" && argument != "":
		b.action, b.path = writeFile, argument
	case marker == "shows" && argument != "":
		b.action, b.path = showFile, argument
	case language == "sh" && strings.Contains(b.text, " && "):
		err = errors.New("&& hides a failure; give each command its own line")
	case language == "sh" && marker == "":
	case language == "sh" && marker == "fails":
		b.exit, err = strconv.Atoi(cmp.Or(argument, "1"))
	case language == "sh" && marker == "eventually":
		b.action = runEventually
	case language == "sh" && marker == "background":
		b.action = runInBackground
	case marker != "":
		err = fmt.Errorf("the marker %q is unknown, lacks its argument, or does not fit this block", marker)
	case language == "text":
		if len(blocks) == 0 || blocks[len(blocks)-1].action >= skip {
			return nil, errors.New("this output does not follow a block that runs")
		}
		blocks[len(blocks)-1].output += b.text
		return blocks, nil
	case named == nil:
		err = errors.New("this block is not checked: name its file in a comment on its first line, or give it a marker")
	case language == "diff":
		b.action, b.path, b.text = editFile, named[1], strings.TrimPrefix(b.text, named[0])
	default:
		b.action, b.path = writeFile, named[1]
	}
	return append(blocks, b), err
}

// checkCommand parses a line that starts with keelson. One that is not complete, as in a sentence, may lack values and
// arguments or have placeholders for them.
func checkCommand(line string, complete bool) error {
	words := shellWord().FindAllString(line, -1)
	if end := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word[:1], "#|&;<>") }); end >= 0 {
		words = words[:end]
	}
	if len(words) < 2 || words[0] != "keelson" {
		return nil
	}
	cmd, args, err := cli.NewCommand().Find(words[1:])
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if complete {
		if err := cmd.ParseFlags(args); err != nil {
			return err
		}
		return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags())
	}
	cmd.Flags().AddFlagSet(cmd.InheritedFlags())
	for _, arg := range args {
		if arg == "--" {
			break
		}
		flag, _, _ := strings.Cut(arg, "=")
		name, long := strings.CutPrefix(flag, "--")
		short := len(flag) == 2 && flag[0] == '-'
		if long && cmd.Flag(name) == nil || short && cmd.Flags().ShorthandLookup(flag[1:]) == nil {
			return fmt.Errorf("%s has no flag %s", cmd.CommandPath(), flag)
		}
	}
	return nil
}

// matchOutput fails unless the shown lines are among the real ones, in order.
func matchOutput(shown, actual string) error {
	normalize := func(line string) string {
		return strings.Join(strings.Fields(varying().ReplaceAllString(line, "*")), " ")
	}
	rest := strings.Split(actual, "\n")
	for line := range strings.Lines(shown) {
		want := normalize(line)
		if want == "" || want == "..." {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + "$")
		at := slices.IndexFunc(rest, func(line string) bool { return pattern.MatchString(normalize(line)) })
		if at < 0 {
			return fmt.Errorf("the page shows a line that is missing or out of order: %q", strings.TrimSpace(line))
		}
		rest = rest[at+1:]
	}
	return nil
}

// applyDiff applies one hunk without line numbers.
func applyDiff(file, diff string) (string, error) {
	before, after := "\n", "\n"
	for line := range strings.Lines(diff) {
		text := cmp.Or(line[1:], "\n")
		if line[0] != '+' {
			before += text
		}
		if line[0] != '-' {
			after += text
		}
	}
	if count := strings.Count("\n"+file, before); count != 1 {
		return "", fmt.Errorf("the file has the lines to change %d times:\n%s", count, file)
	}
	return strings.Replace("\n"+file, before, after, 1)[1:], nil
}

func TestAMalformedPageIsRefused(t *testing.T) {
	for page, want := range map[string]string{
		"```yaml\na: b\n```":                                            "1: this block is not checked",
		"```text\nready\n```":                                           "does not follow a block that runs",
		"```sh\nfalse && true\n```":                                     "hides a failure",
		"<!-- test: skip -->\n```sh\ntrue\n```":                         "lacks its argument",
		"<!-- test: fails -->\nA sentence.":                             "must be followed by a block",
		"<!-- test: skip why -->\n```sh\nkeelson instal\n```":           "unknown command",
		"<!-- test: skip why -->\n```sh\nkeelson run \\\n --api x\n```": "unknown flag: --api",
		"\nRun `keelson apply -n NAME --purge`.":                        "2: keelson apply has no flag --purge",
	} {
		if _, err := parsePage(page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", page, err, want)
		}
	}
}

func TestShownOutputIsCompared(t *testing.T) {
	const actual = "web   Ready  1.5s\ndb    Failed at 0a1b2c3d\n2 add-ons\n"
	for shown, matches := range map[string]bool{
		"web Ready 20s\n2 add-ons":  true,
		"db Failed at 9f8e7d6c":     true,
		"web ...\n...\n... add-ons": true,
		"2 add-ons\nweb Ready 1s":   false,
		"web Ready":                 false,
		"3 add-ons":                 false,
	} {
		if err := matchOutput(shown, actual); (err == nil) != matches {
			t.Errorf("%q: got %v, want a match: %t", shown, err, matches)
		}
	}
}
