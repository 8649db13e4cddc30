package workflow

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// Select returns the rows with the given names, or without names all those in the namespace.
func Select(rows []engine.Row, names []string, namespace string) ([]engine.Row, error) {
	if namespace != "" {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool {
			return !Concerns(row, namespace) && (row.Ref.Namespace != "" || len(names) == 0)
		})
	}
	if len(names) == 0 {
		return rows, nil
	}
	var chosen []engine.Row
	for _, name := range names {
		pattern, err := object.ParsePattern(name)
		if err != nil {
			return nil, err
		}
		matches := slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return !pattern.Matches(row.Ref) })
		if len(matches) > 1 { // A set is often named after the one add-on in it.
			matches = slices.DeleteFunc(matches, func(row engine.Row) bool { return row.Ref == addonset.Ref(row.Ref.Name) })
		}
		switch len(matches) {
		case 0:
			return nil, fmt.Errorf("there is no add-on %s; keelson status lists them", pattern)
		case 1:
			chosen = append(chosen, matches[0])
		default:
			var ids []string
			for _, match := range matches {
				ids = append(ids, match.Ref.ID())
			}
			return nil, fmt.Errorf("%s could be %s; write the one you mean", pattern, strings.Join(ids, " or "))
		}
	}
	return chosen, nil
}

// Concerns reports whether an add-on is in a namespace, or is a set with no namespace that has an unready object there.
func Concerns(row engine.Row, namespace string) bool {
	if row.Ref.Namespace != "" || row.Set == nil {
		return row.Ref.Namespace == namespace
	}
	return slices.ContainsFunc(row.Set.Members, func(m addon.Member) bool { return !m.Addon && !m.Ready && m.Ref.Namespace == namespace })
}

// SelectOne returns the add-on of a name, or else the one object of a set that has it.
func SelectOne(rows []engine.Row, name, namespace string) (object.Ref, error) {
	chosen, err := Select(rows, []string{name}, namespace)
	if err == nil {
		return chosen[0].Ref, nil
	}
	pattern, _ := object.ParsePattern(name) // Select has refused one that is malformed.
	var matches []object.Ref
	for _, row := range rows {
		for _, m := range ptr.Deref(row.Set, addon.SetOutcome{}).Members {
			if pattern.Matches(m.Ref) && (namespace == "" || m.Ref.Namespace == namespace) {
				matches = append(matches, m.Ref)
			}
		}
	}
	if matches = object.Union(matches); len(matches) != 1 || find(rows, matches[0]) != nil {
		return object.Ref{}, err
	}
	return matches[0], nil
}

func find(rows []engine.Row, ref object.Ref) *engine.Row {
	return engine.Snapshot{Rows: rows}.Find(ref)
}

// within returns the rows of the roots and of the add-ons below them.
func within(rows []engine.Row, roots ...object.Ref) []engine.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool { return !isBelow(row.Lineage, roots) })
}

// isBelow reports whether a lineage has one of the roots.
func isBelow(lineage, roots []object.Ref) bool {
	return slices.ContainsFunc(lineage, func(ref object.Ref) bool { return slices.Contains(roots, ref) })
}
