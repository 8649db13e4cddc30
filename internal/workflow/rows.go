package workflow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
)

// Select returns the rows with the given names, or without names all those in the namespace.
func Select(rows []engine.Row, names []string, namespace string) ([]engine.Row, error) {
	if namespace != "" {
		rows = slices.DeleteFunc(slices.Clone(rows), func(row engine.Row) bool {
			return row.Ref.Namespace != namespace && (row.Ref.Namespace != "" || len(names) == 0)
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
