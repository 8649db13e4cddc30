package notify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/object"
)

// shownRepairs bounds the repairs that one event names.
const shownRepairs = 10

// tracker turns snapshots into events.
type tracker struct {
	cluster *cluster.Cluster
	// began is when there first was a destination.
	began  time.Time
	addons map[string]*tracked
}

// tracked is what is kept of an add-on between two scans.
type tracked struct {
	stored stored
	// served is since when this operator both serves the add-on and has a destination.
	served time.Time
	// verdict has held for attempt since then.
	verdict verdict
	attempt string
	since   time.Time
}

// scan returns the events that are due, and notes them in known. It also returns when to scan again
// although nothing changes, or the zero time.
func (t *tracker) scan(ctx context.Context, snapshot engine.Snapshot, repairs map[object.Ref][]string, known map[string]notified) (events []*event, again time.Time) {
	now, explained, present := time.Now(), explain.Of(snapshot), map[string]bool{}
	for _, row := range snapshot.Rows {
		if row.Object == nil {
			continue
		}
		key := shortDigest(row.Object.UID)
		present[key] = true
		a := t.addons[key]
		if a == nil {
			a = &tracked{served: t.began}
			t.addons[key] = a
		}
		if row.Observed { // Its own controller sends its events.
			a.served = now
			continue
		}
		// The row has the object as it was before its status was written.
		o, _ := t.cluster.Followed(ctx, row.Ref.GroupKind().WithVersion(row.Object.Version()), row.Ref) // Without it there is nothing to tell.
		if o == nil || o.UID != row.Object.UID {
			continue
		}
		if a.stored.Object == nil || a.stored.ResourceVersion != o.ResourceVersion {
			a.stored = readStored(o)
		}
		s := subject{row, a.stored, explained}
		if restored := repairs[row.Ref]; len(restored) > 0 {
			e := s.event(dueEvent{kind: keelsonv1.EventDriftCorrected}, now)
			e.Message = listRepairs(restored)
			events = append(events, e)
		}
		if row.State == addon.Checking || row.State == addon.Ignored || o.Generation != row.Object.Generation {
			continue
		}
		f := s.facts(a.served)
		if f.verdict != a.verdict || f.attempt != a.attempt {
			a.verdict, a.attempt, a.since = f.verdict, f.attempt, now
		}
		due, next, wait := decide(known[key], f, now.Sub(a.since))
		if next != known[key] {
			known[key] = next
		}
		if wait > 0 {
			again = earlier(again, now.Add(wait))
		}
		for _, n := range due {
			events = append(events, t.newEvent(ctx, s, n, now))
		}
	}
	if snapshot.Settled() {
		maps.DeleteFunc(known, func(key string, _ notified) bool { return !present[key] })
		maps.DeleteFunc(t.addons, func(key string, _ *tracked) bool { return !present[key] })
	}
	return events, again
}

// newEvent returns the subject's event, with what must be read from other objects.
func (t *tracker) newEvent(ctx context.Context, s subject, n dueEvent, now time.Time) *event {
	e := s.event(n, now)
	if source := s.stored.source; source != (object.Ref{}) {
		live, _ := t.cluster.Followed(ctx, sourcev1.GroupVersion.WithKind(source.Kind), source) // The event goes without an origin.
		e.Metadata[eventv1.MetaOriginRevisionKey] = originOf(live, e.Revision)
	}
	// Many clusters have Alerts for their Kustomizations alone, and would hear nothing of a failed release.
	e.CauseUnselected = e.CommitStatus && e.Type == keelsonv1.EventFailed && noAlertSelects(ctx, t.cluster, s.cluster.Root(s.Ref))
	return e
}

func listRepairs(repairs []string) string {
	repairs = slices.Compact(slices.Sorted(slices.Values(repairs)))
	if len(repairs) > shownRepairs {
		return fmt.Sprintf("%s; and %d more", strings.Join(repairs[:shownRepairs], "; "), len(repairs)-shownRepairs)
	}
	return strings.Join(repairs, "; ")
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
