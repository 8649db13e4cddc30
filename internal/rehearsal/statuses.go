package rehearsal

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// failuresAmong returns the root causes for which add-ons are not ready.
func failuresAmong(rows []engine.Row, order *graph.Graph) (failures Failures) {
	culprits := explain.Of(engine.Snapshot{Rows: rows, Graph: func() *graph.Graph { return order }}).Culprits()
	unchecked := missingChecks(rows)
	for _, c := range withoutBystanders(culprits, rows) {
		f := Failure{Addon: c.Addon, Cause: c.Cause.Type, Blocks: c.Blocks}
		if c.Ref != c.Addon {
			f.Object = c.Ref
		} else if c.Cause.KeepsPodsDown() && strings.Contains(c.Message, c.Cause.In.String()) {
			f.Object = c.Cause.In
		}
		f.Message = cmp.Or(addon.Status{Message: c.About(c.Ref)}.About(f.Object), "is "+strings.ToLower(string(c.State)))
		if unchecked[c.Ref] {
			f.Message += ", and a health check names it"
		}
		failures = append(failures, f)
	}
	return failures
}

// missingChecks marks the objects that a set only waits for, and that do not exist.
func missingChecks(rows []engine.Row) map[object.Ref]bool {
	return membersWhere(rows, func(m addon.Member) bool { return m.Checked && m.Live == nil })
}

func membersWhere(rows []engine.Row, picks func(addon.Member) bool) map[object.Ref]bool {
	picked := map[object.Ref]bool{}
	for _, row := range rows {
		if row.Set != nil {
			for _, m := range row.Set.Members {
				picked[m.Ref] = picked[m.Ref] || picks(m)
			}
		}
	}
	return picked
}

// withoutBystanders counts as blocked what only waits for its set to prune it or to write it, since a set does
// neither while something else is wrong.
func withoutBystanders(culprits []explain.Culprit, rows []engine.Row) []explain.Culprit {
	waits := membersWhere(rows, func(m addon.Member) bool { return m.Dropped })
	lineages := map[object.Ref][]object.Ref{}
	for _, row := range rows {
		lineages[row.Ref] = row.Lineage
		waits[row.Ref] = row.Reason == addon.ReasonUnwritten || slices.ContainsFunc(row.Lineage, func(ref object.Ref) bool { return waits[ref] })
	}
	isBystander := func(c explain.Culprit) bool {
		return (waits[c.Ref] || waits[c.Addon]) && c.Cause.Type != fault.DataLoss && (c.State == addon.Waiting || (c.Ref == c.Addon && c.State != addon.Removing))
	}
	others := slices.DeleteFunc(slices.Clone(culprits), isBystander)
	if len(others) == 0 {
		return culprits
	}
	for _, c := range culprits {
		if !isBystander(c) {
			continue
		}
		at := slices.IndexFunc(others, func(other explain.Culprit) bool { return len(object.Among(other.Blocks, lineages[c.Addon])) > 0 })
		if at < 0 {
			at = max(slices.IndexFunc(others, func(other explain.Culprit) bool { return !other.Applied }), 0)
		}
		others[at].Blocks = object.Union(others[at].Blocks, c.Blocks, []object.Ref{c.Ref})
	}
	return others
}
