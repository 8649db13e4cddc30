package substitute

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

func (v Variables) applyExact(fields map[string]any) (Result, error) {
	w := &exactWalk{Variables: v}
	w.Object = w.replace("", fields).(map[string]any)
	return w.Result, w.err
}

type exactWalk struct {
	Variables
	Result
	err error
}

// replace copies a value. The steps of its path, list indexes too, each begin with a dot.
func (w *exactWalk) replace(path string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name := w.text(key)
			copied[name] = w.replace(path+"."+name, value[key])
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = w.replace(fmt.Sprint(path, ".", i), item)
		}
		return copied
	case string:
		text := w.text(value)
		if !isOneExpression(value) {
			return text
		}
		// Quotes in the value keep a number a text, as they do for Flux.
		if inner, err := strconv.Unquote(text); err == nil && text[0] == '"' && scalarOf(inner) != nil {
			return inner
		}
		if scalar := scalarOf(text); scalar != nil && (w.IsText == nil || !w.IsText(path[1:])) {
			w.Retyped = append(w.Retyped, path[1:])
			return scalar
		}
		return text
	}
	return value
}

func (w *exactWalk) text(template string) string {
	if !mentions(template) {
		return template
	}
	text, left, err := w.Text(template)
	w.Left, w.err = append(w.Left, left...), cmp.Or(w.err, err)
	return text
}

func isOneExpression(text string) bool {
	for start, end := range expressions(text) {
		return start == 0 && end == len(text)
	}
	return false
}

// scalarOf returns the number or boolean that is written just so, or nil. So 1.10 and 007 stay texts.
func scalarOf(text string) any {
	if text == "true" || text == "false" {
		return text == "true"
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.Contains(text, ".") && strconv.FormatFloat(f, 'f', -1, 64) == text {
		return f
	}
	return nil
}
