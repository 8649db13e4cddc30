// Package substitute replaces ${variables} in Kubernetes objects by the rules of Flux's postBuild.
// Its errors name variables and never quote a value.
package substitute

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Variables are the values to put in.
type Variables struct {
	Values map[string]string
	// Unknown, if set, picks the variables whose value cannot be known here. An expression that uses
	// one stays as it is written.
	Unknown func(name string) bool
	// Lenient reads an undefined variable as empty text, as Flux did before 1.9.
	Lenient bool
	// Exact puts a value into each text as it is, where Flux would write the object as YAML and read it again.
	// A text that is one expression becomes a number or a boolean if it is written as one, unless IsText picks its path.
	Exact  bool
	IsText func(path string) bool
	// StandIn, if set, gives the value of an undefined variable that has no default.
	StandIn func(name string) string

	// omits and omitted are the arguments of Without.
	omits   func(name string) bool
	omitted string
}

var validName = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)

const nameRule = "a name has only letters, digits and _, and starts with no digit"

// OptsOut reports whether an object asks, as Flux has it, to keep its placeholders.
func OptsOut(u *unstructured.Unstructured) bool {
	const key = "kustomize.toolkit.fluxcd.io/substitute"
	label, _, _ := unstructured.NestedString(u.Object, "metadata", "labels", key)
	annotation, _, _ := unstructured.NestedString(u.Object, "metadata", "annotations", key)
	return label == "disabled" || annotation == "disabled"
}

// Check refuses a name that no expression could use, whether or not one tries.
func (v Variables) Check() error {
	for _, name := range slices.Sorted(maps.Keys(v.Values)) {
		if !validName.MatchString(name) {
			return fmt.Errorf("%q cannot be a variable; %s", name, nameRule)
		}
	}
	return nil
}

// Result is an object after substitution.
type Result struct {
	Object map[string]any
	// Left names the unknown variables that the object uses.
	Left []string
	// Retyped holds the paths, such as "data.port", of the strings that became something else.
	Retyped []string
}

// Error is an expression that cannot be evaluated.
type Error struct {
	// Name is the variable's, as far as it could be read. It is text of the object.
	Name string
	// Undefined is set if the expression is sound, and its variable has no value.
	Undefined bool
	cause     string
}

func (e *Error) Error() string { return "${" + e.Name + "} " + e.cause }

// Anonymous returns the error without any text of the object, which may be part of a secret.
func (e *Error) Anonymous() string { return "an expression that begins with ${ " + e.cause }

// Describe returns the text of an error of Apply. For a confidential object that has none of the object's own.
func Describe(err error, confidential bool) string {
	if expression, ok := errors.AsType[*Error](err); ok && confidential {
		return expression.Anonymous()
	}
	return err.Error()
}

// Apply writes the object as YAML, replaces the text and reads it again. So a placeholder's quotes
// are lost, and its value decides its type; repositories rely on that.
func (v Variables) Apply(fields map[string]any) (Result, error) {
	if !mentions(fields) {
		return Result{Object: fields}, nil
	}
	if v.Exact {
		return v.applyExact(fields)
	}
	data, err := yaml.Marshal(fields)
	if err != nil {
		return Result{}, errors.New("the object cannot be written as YAML")
	}
	text, left, err := v.Text(string(data))
	if err != nil {
		return Result{}, err
	}
	result := Result{Left: left}
	if data, err = yaml.YAMLToJSON([]byte(text)); err != nil || utiljson.Unmarshal(data, &result.Object) != nil {
		return Result{}, errors.New("the object is no longer valid YAML once its variables are replaced; " +
			"a value with characters such as :, # or * needs quotes of its own, as in NAME: '\"*.example.com\"'")
	}
	result.Retyped = retyped("", fields, result.Object)
	slices.Sort(result.Retyped)
	return result, nil
}

// Without is Apply with a word in place of each expression that uses one of the picked variables. If
// that gives no object, it returns the fields as they are.
func (v Variables) Without(fields map[string]any, picks func(name string) bool, word string) map[string]any {
	v.omits, v.omitted = picks, word
	result, err := v.Apply(fields)
	if err != nil {
		return fields
	}
	return result.Object
}

func mentions(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, "${") || strings.Contains(value, "$$")
	case []any:
		return slices.ContainsFunc(value, mentions)
	case map[string]any:
		for key, child := range value {
			if mentions(key) || mentions(child) {
				return true
			}
		}
	}
	return false
}

func retyped(path string, before, after any) (paths []string) {
	switch before := before.(type) {
	case string:
		if _, same := after.(string); !same {
			return []string{strings.TrimPrefix(path, ".")}
		}
	case []any:
		items, _ := after.([]any)
		for i := range min(len(before), len(items)) {
			paths = append(paths, retyped(fmt.Sprintf("%s[%d]", path, i), before[i], items[i])...)
		}
	case map[string]any:
		fields, _ := after.(map[string]any)
		for key, child := range before {
			if now, kept := fields[key]; kept {
				paths = append(paths, retyped(path+"."+key, child, now)...)
			}
		}
	}
	return paths
}

var (
	variableName = regexp.MustCompile(`\$\{#?([_a-zA-Z0-9]+)`)
	writtenName  = regexp.MustCompile(`^\$\{#?([-._a-zA-Z0-9]{0,63})`)
)

// Text replaces the variables in text, and returns the unknown ones that it left.
func (v Variables) Text(text string) (replaced string, left []string, err error) {
	// The library sees the text whole, with a mark in place of each expression that is to stay.
	const mark = "\uFDD0" // Unicode keeps it for such use, and YAML writes it as an escape.
	var masked strings.Builder
	var kept []string
	rest := 0
	for start, end := range expressions(text) {
		v.Values = v.withStandIns(text[start:end])
		if unknown := namesIn(text[start:end], v.Unknown); len(unknown) == 0 && len(namesIn(text[start:end], v.omits)) > 0 {
			masked.WriteString(text[rest:start] + v.omitted)
			rest = end
		} else if len(unknown) > 0 {
			masked.WriteString(text[rest:start] + fmt.Sprint(mark, len(kept), mark))
			kept, left, rest = append(kept, fmt.Sprint(mark, len(kept), mark), text[start:end]), append(left, unknown...), end
		}
	}
	masked.WriteString(text[rest:])
	if replaced, err = v.evaluate(masked.String()); err != nil {
		return "", nil, v.explain(masked.String())
	}
	slices.Sort(left)
	return strings.NewReplacer(kept...).Replace(replaced), slices.Compact(left), nil
}

// withStandIns returns the values with those that an expression cannot do without.
func (v Variables) withStandIns(expression string) map[string]string {
	if v.StandIn == nil {
		return v.Values
	}
	v.Lenient = false
	if _, err := v.evaluate(expression); err == nil {
		return v.Values
	}
	values := maps.Clone(v.Values)
	for _, name := range namesIn(expression, func(name string) bool { _, defined := v.Values[name]; return !defined }) {
		values[name] = v.StandIn(name)
	}
	return values
}

// namesIn returns the variables of an expression that picks, which may be nil, accepts.
func namesIn(expression string, picks func(name string) bool) (names []string) {
	if picks == nil {
		return nil
	}
	if _, err := envsubst.Parse(expression); err != nil {
		return nil
	}
	for _, match := range variableName.FindAllStringSubmatch(expression, -1) {
		if picks(match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

func (v Variables) evaluate(text string) (replaced string, err error) {
	defer func() {
		if recover() != nil { // The library slices values without checking every bound.
			err = errors.New("out of range")
		}
	}()
	return envsubst.Eval(text, func(name string) (string, bool) {
		value, defined := v.Values[name]
		if !v.Exact {
			value = strings.ReplaceAll(value, "\n", "")
		}
		return value, defined || v.Lenient
	})
}

// explain finds the first expression that fails. The library's errors name neither it nor its cause.
func (v Variables) explain(text string) error {
	const literal = "; to keep the text as it is, write $${ for ${"
	for start, end := range expressions(text) {
		expression := text[start:end]
		if _, err := v.evaluate(expression); err == nil {
			continue
		}
		name := writtenName.FindStringSubmatch(expression)[1]
		if _, err := envsubst.Parse(expression); err != nil && strings.ContainsAny(name, "-.") {
			return &Error{Name: name, cause: "is not a variable: a name has only letters, digits and _; a default is written ${name:=text}" + literal}
		} else if err != nil {
			return &Error{Name: name, cause: "is not closed, or uses a function that does not exist" + literal}
		}
		for _, match := range variableName.FindAllStringSubmatch(expression, -1) {
			if _, defined := v.Values[match[1]]; !defined && !v.Lenient {
				name = match[1]
			}
		}
		if _, defined := v.Values[name]; defined || v.Lenient {
			return &Error{Name: name, cause: "takes a substring outside its value"}
		}
		return &Error{Name: name, Undefined: true, cause: "is not defined; define it, or give it a default with :=" + literal}
	}
	return &Error{Name: "...", cause: "cannot be read" + literal}
}

// expressions yields the start and the end of each outermost ${...}. One that is not closed runs to the end.
func expressions(text string) func(yield func(start, end int) bool) {
	return func(yield func(start, end int) bool) {
		start, depth := 0, 0
		for i := 0; i < len(text); i++ {
			switch {
			case strings.HasPrefix(text[i:], "$$"):
				i++
			case strings.HasPrefix(text[i:], "${"):
				if depth++; depth == 1 {
					start = i
				}
			case text[i] == '}' && depth > 0:
				if depth--; depth == 0 && !yield(start, i+1) {
					return
				}
			}
		}
		if depth > 0 {
			yield(start, len(text))
		}
	}
}
