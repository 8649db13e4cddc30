package explain

import (
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// rolloutPause is how long nothing may be under way within one rollout.
const rolloutPause = 30 * time.Second

// Span is the time from the start of an add-on's last change until it was ready.
type Span struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	// End is zero while the add-on is not ready.
	End time.Time `json:"end,omitzero"`
	// Critical marks the chain of waits that decided how long the rollout took.
	Critical bool `json:"critical,omitempty"`

	// after holds the IDs of the add-ons that it waits for.
	after []string
}

// Timeline returns the spans of the last rollout, by their start. It is worked out from what the
// cluster keeps anyway, so it also covers work that another process did.
func (c *Cluster) Timeline(rows []engine.Row) []Span {
	var spans []Span
	for _, row := range rows {
		span := Span{ID: row.Ref.ID(), Start: startOf(row)}
		if span.Start.IsZero() || row.Object == nil || row.State == addon.Ignored {
			continue
		}
		if row.Ready {
			// The status was written within the second that the server recorded.
			span.End = later(span.Start, row.Object.Reported).Truncate(time.Second).Add(time.Second)
		}
		for _, ref := range c.awaited(row.Ref, map[object.Ref]bool{}) {
			span.after = append(span.after, ref.ID())
		}
		spans = append(spans, span)
	}
	return lastRollout(spans)
}

func startOf(row engine.Row) (start time.Time) {
	if row.Release != nil && row.Release.Record != nil {
		return row.Release.Record.LastDeployed
	}
	// A set of add-ons is told by their spans.
	if row.Set == nil || slices.ContainsFunc(row.Set.Members, func(m addon.Member) bool { return m.Addon }) {
		return start
	}
	for _, member := range row.Set.Members {
		if member.Live != nil && !member.Checked {
			start = later(start, member.Live.Edited)
		}
	}
	return start
}

// awaited lists what a node waits for, with the members of any set among that.
func (c *Cluster) awaited(ref object.Ref, seen map[object.Ref]bool) (all []object.Ref) {
	var add func(object.Ref)
	add = func(ref object.Ref) {
		if !seen[ref] {
			seen[ref], all = true, append(all, ref)
			for _, member := range c.graph.Members(ref) {
				add(member)
			}
		}
	}
	for _, edge := range c.graph.Edges(ref) {
		if edge.Reason != graph.Contains {
			add(edge.To)
		}
	}
	return all
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// lastRollout keeps the spans since the last pause, and marks their critical path. One that has not
// ended bridges no pause, or an add-on that broke long ago would join every later rollout to its own.
func lastRollout(spans []Span) []Span {
	slices.SortStableFunc(spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	first, busyUntil := 0, time.Time{}
	for i, span := range spans {
		if span.Start.After(busyUntil.Add(rolloutPause)) {
			first = i
		}
		busyUntil = later(busyUntil, later(span.Start, span.End))
	}
	spans = append([]Span{}, spans[first:]...)
	byID := map[string]*Span{}
	var all []string
	for i := range spans {
		byID[spans[i].ID], all = &spans[i], append(all, spans[i].ID)
	}
	// A dependant's start tells more exactly when an add-on got ready.
	for _, span := range spans {
		for _, id := range span.after {
			if before := byID[id]; before != nil && before.Start.Before(span.Start) && before.End.After(span.Start) && before.End.Sub(span.Start) <= time.Second {
				before.End = span.Start
			}
		}
	}
	for span := lastToEnd(all, byID); span != nil && !span.Critical; span = lastToEnd(span.after, byID) {
		span.Critical = true
	}
	return spans
}

// lastToEnd prefers a span that has not ended, and of two that end together the one that began later.
func lastToEnd(ids []string, byID map[string]*Span) (last *Span) {
	for _, id := range ids {
		switch span := byID[id]; {
		case span == nil:
		case last == nil, span.End.Equal(last.End) && span.Start.After(last.Start):
			last = span
		case !last.End.IsZero() && (span.End.IsZero() || span.End.After(last.End)):
			last = span
		}
	}
	return last
}
