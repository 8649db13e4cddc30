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

// Span is the time from the start of an add-on's last revision until it first became ready.
type Span struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	// End is zero until then.
	End time.Time `json:"end,omitzero"`
	// Estimated is set if the times were not recorded as they happened.
	Estimated bool `json:"estimated,omitempty"`
	// Critical marks the chain of waits that decided how long the rollout took.
	Critical bool `json:"critical,omitempty"`

	// after holds the IDs of the add-ons that it waits for.
	after []string
}

// Timeline returns the spans of the last rollout, by their start. It goes by the timing in each add-on's
// status, so it also covers work that another process did.
func (c *Cluster) Timeline(rows []engine.Row) []Span {
	var spans []Span
	for _, row := range rows {
		if row.Object == nil || row.State == addon.Ignored {
			continue
		}
		timing := addon.RecordedTiming(row.Object).Next(row.Outcome, row.Object, addon.Witness{})
		if timing.Began.IsZero() {
			continue
		}
		span := Span{ID: row.Ref.ID(), Start: timing.Began.UTC(), End: timing.Ready.UTC(), Estimated: timing.Estimated}
		for _, ref := range c.awaited(row.Ref, map[object.Ref]bool{}) {
			span.after = append(span.after, ref.ID())
		}
		spans = append(spans, span)
	}
	return lastRollout(spans)
}

// awaited lists what a node waits for, with the members of any set among that.
func (c *Cluster) awaited(ref object.Ref, seen map[object.Ref]bool) (all []object.Ref) {
	var add func(object.Ref)
	add = func(ref object.Ref) {
		if !seen[ref] {
			seen[ref], all = true, append(all, ref)
			for _, member := range c.graph().Members(ref) {
				add(member)
			}
		}
	}
	for _, edge := range c.graph().Edges(ref) {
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
	shortenEstimates(spans)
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
	for span := lastToEnd(all, byID); span != nil && !span.Critical; {
		span.Critical = true
		beganLater := func(id string) bool { return byID[id] != nil && byID[id].Start.After(span.Start) }
		span = lastToEnd(slices.DeleteFunc(slices.Clone(span.after), beganLater), byID)
	}
	return spans
}

// shortenEstimates ends an estimated span no later than the start of a dependant, which had waited for it.
func shortenEstimates(spans []Span) {
	estimated := map[string]*Span{}
	for i, span := range spans {
		if span.Estimated {
			estimated[span.ID] = &spans[i]
		}
	}
	for _, span := range spans {
		for _, id := range span.after {
			if before := estimated[id]; before != nil && before.Start.Before(span.Start) && before.End.After(span.Start) {
				before.End = span.Start
			}
		}
	}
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
