package kcm

import (
	"regexp"
	"slices"
	"strings"
)

// ArgumentsKey is the key of a configuration under which the flags are.
const ArgumentsKey = "extendedArguments"

// Flags maps the name of a flag, without dashes, to its values.
type Flags map[string][]string

// FlagsOf returns the flags of a configuration. They are nil if its extendedArguments are absent or null.
func FlagsOf(config Config) (Flags, error) {
	value, problem := mapOf{flagValues}.cut(config[ArgumentsKey], []string{ArgumentsKey})
	if problem != nil {
		return nil, Layer{}.invalid(problem.path, problem.text)
	} else if value == nil {
		return nil, nil
	}
	flags := Flags{}
	for name, values := range value.(map[string]any) {
		flags[name] = stringsOf(values)
	}
	return flags, nil
}

// stringsOf converts a value that fits texts.
func stringsOf(value any) []string {
	items, _ := value.([]any)
	converted := make([]string, len(items))
	for i, item := range items {
		converted[i] = item.(string)
	}
	return converted
}

// Args returns one argument for each value, sorted as whole strings, as OpenShift does. So of several
// values of a flag that takes one, the greatest string wins.
func (f Flags) Args() []string {
	if f == nil {
		return nil
	}
	args := []string{}
	for name, values := range f {
		for _, value := range values {
			args = append(args, "--"+name+"="+value)
		}
	}
	slices.Sort(args)
	return args
}

var expandable = regexp.MustCompile(`\$\$|(?s)\$\(.*\)`)

// Literal keeps the kubelet from expanding $(NAME) and $$ in a container's argument or variable.
func Literal(text string) string {
	if expandable.MatchString(text) {
		return strings.ReplaceAll(text, "$", "$$")
	}
	return text
}
