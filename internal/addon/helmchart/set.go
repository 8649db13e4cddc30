package helmchart

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-dev/keelson/internal/fault"
)

// assignment is one entry of set, as Helm's command line takes it. The key keeps Helm's path syntax.
type assignment struct {
	key, text string
	// typed stands for --set, and otherwise it is --set-string.
	typed bool
}

// assignments types the entries as k3s does: integers and the words true, false and null are typed,
// and all other text is a string.
func assignments(set map[string]intstr.IntOrString) []assignment {
	var all []assignment
	for _, key := range slices.Sorted(maps.Keys(set)) {
		value := set[key]
		typed := value.Type == intstr.Int || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(value.StrVal))
		all = append(all, assignment{key, escapeCommas(value.String()), typed})
	}
	return all
}

// AssignSet applies a HelmChart's set to its other values.
func AssignSet(values map[string]any, set map[string]intstr.IntOrString) error {
	return assign(values, assignments(set))
}

// assign applies the typed entries and then the strings, as Helm does.
func assign(values map[string]any, all []assignment) error {
	for _, typed := range []bool{true, false} {
		parse := strvals.ParseIntoString
		if typed {
			parse = strvals.ParseInto
		}
		for _, a := range all {
			if a.typed == typed && parse(a.key+"="+a.text, values) != nil { // The parser's error can quote the value.
				return fault.AtField(fault.Stallf("set cannot assign %q: the path is malformed or crosses a value that is not a map, "+
					"or the text starts with an unclosed {", a.key), "spec", "set", a.key)
			}
		}
	}
	return nil
}

// expansion matches what the kubelet rewrites in the arguments of k3s's Job.
var expansion = regexp.MustCompile(`\$\$|\$\([A-Z_]+\)`)

func (in *inputs) warnOfExpansions(all []assignment) {
	for _, a := range all {
		if expansion.MatchString(a.text) {
			in.warn(fmt.Sprintf("set %q is taken as written; k3s would turn $$ into $ and expand $(NAME)", a.key), "spec", "set", a.key)
		}
	}
}

// escapeCommas makes every comma literal, leaving those that are escaped already.
func escapeCommas(text string) string {
	var escaped strings.Builder
	backslashes := 0
	for _, r := range text {
		if r == ',' && backslashes%2 == 0 {
			escaped.WriteByte('\\')
		}
		backslashes++
		if r != '\\' {
			backslashes = 0
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
