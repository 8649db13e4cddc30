package object

import (
	"fmt"
	"slices"
	"strings"
)

// Pattern is how people name an object: "Kind/namespace/name", with the kind and the namespace
// optional. The kind may carry its group ("HelmChart.helm.cattle.io") and ignores case.
type Pattern struct {
	qualifiers []string
	// Name is the one part that is always given.
	Name string
}

// ParsePattern reads one pattern.
func ParsePattern(text string) (Pattern, error) {
	parts := strings.Split(strings.TrimSpace(text), "/")
	if len(parts) == 3 && parts[1] == "" {
		parts = slices.Delete(parts, 1, 2)
	}
	malformed := func(part string) bool { return part == "" || strings.ContainsAny(part, " \t\n") }
	if len(parts) > 3 || slices.ContainsFunc(parts, malformed) {
		return Pattern{}, fmt.Errorf("%q is not of the form [Kind/][namespace/]name", strings.TrimSpace(text))
	}
	return Pattern{qualifiers: parts[:len(parts)-1], Name: parts[len(parts)-1]}, nil
}

// ParsePatterns reads a list separated by commas or line breaks.
func ParsePatterns(text string) ([]Pattern, error) {
	var patterns []Pattern
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(item) == "" {
			continue
		}
		pattern, err := ParsePattern(item)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// PatternOf returns the pattern that matches ref and nothing else.
func PatternOf(ref Ref) Pattern {
	qualifiers := []string{ref.GroupKind().String()}
	if ref.Namespace != "" {
		qualifiers = append(qualifiers, ref.Namespace)
	}
	return Pattern{qualifiers: qualifiers, Name: ref.Name}
}

// Matches reports whether the pattern can mean ref.
func (p Pattern) Matches(ref Ref) bool {
	if p.Name != ref.Name {
		return false
	}
	isKind := func(text string) bool {
		return strings.EqualFold(text, ref.Kind) || strings.EqualFold(text, ref.GroupKind().String())
	}
	switch len(p.qualifiers) {
	case 0:
		return true
	case 1:
		return p.qualifiers[0] == ref.Namespace || isKind(p.qualifiers[0])
	default:
		return p.qualifiers[1] == ref.Namespace && isKind(p.qualifiers[0])
	}
}

// Ref returns the one object that the pattern names, given the kinds that a cluster serves. It
// fails for patterns that leave out the kind, or the namespace of a namespaced kind.
func (p Pattern) Ref(findKind func(name string) (ref Ref, namespaced, found bool)) (Ref, bool) {
	if len(p.qualifiers) == 0 {
		return Ref{}, false
	}
	ref, namespaced, found := findKind(p.qualifiers[0])
	if !found || namespaced != (len(p.qualifiers) == 2) {
		return Ref{}, false
	}
	if namespaced {
		ref.Namespace = p.qualifiers[1]
	}
	ref.Name = p.Name
	return ref, true
}

func (p Pattern) String() string {
	return strings.Join(append(slices.Clone(p.qualifiers), p.Name), "/")
}
