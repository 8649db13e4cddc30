package schema

import (
	"strconv"
	"strings"
)

// path leads to a value: a string for each map key, and an int for each list index.
type path []any

// String gives the usual notation, such as spec.ports[0].name or spec.set["image.tag"].
func (p path) String() string {
	var text strings.Builder
	for i, step := range p.steps() {
		if _, isIndex := p[i].(int); isIndex {
			text.WriteString("[" + step + "]")
		} else if quoted := strconv.Quote(step); step == "" || strings.ContainsAny(quoted, `.[] \`) {
			text.WriteString("[" + quoted + "]")
		} else {
			text.WriteString("." + step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// steps gives the notation of manifest.Object.At.
func (p path) steps() []string {
	steps := make([]string, len(p))
	for i, step := range p {
		if index, isIndex := step.(int); isIndex {
			steps[i] = strconv.Itoa(index)
		} else {
			steps[i] = step.(string)
		}
	}
	return steps
}

func (p path) lastKey() string { return p[len(p)-1].(string) }
