package addon

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// ConditionTiming has an add-on's Timing as its message, which is the one place in a status that every
// API's CRD keeps.
const ConditionTiming = "Timing"

const (
	timingFormat = 1
	// longestEstimate is how long after the start of a revision a status write is still taken for its end.
	longestEstimate = 10 * time.Minute
)

// Timing is when an add-on's last revision began, and when it first became ready.
type Timing struct {
	Revision string    `json:"revision"`
	Began    time.Time `json:"began"`
	// Ready is zero until then. Once set it stays, whatever becomes of the add-on's health.
	Ready time.Time `json:"ready,omitzero"`
	// Estimated is set if no process saw one of the two happen.
	Estimated bool `json:"estimated,omitempty"`
}

// Message returns the message of ConditionTiming.
func (t Timing) Message() string {
	t.Began, t.Ready = t.Began.UTC(), t.Ready.UTC()
	text, _ := json.Marshal(struct { // Only a year beyond 9999 fails, and an empty message is no record.
		Format int `json:"format"`
		Timing
	}{timingFormat, t})
	return string(text)
}

// RecordedTiming returns the timing in an object's status. It is zero if there is none that can be read.
func RecordedTiming(o *object.Object) Timing {
	var stored struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = o.Decode(&stored) // A status of another shape records nothing.
	condition := meta.FindStatusCondition(stored.Status.Conditions, ConditionTiming)
	var timing Timing
	if condition == nil || (format.Record{Version: timingFormat}).Decode([]byte(condition.Message), &timing) != nil {
		return Timing{}
	}
	return timing
}

// Witness is what the process that acts on an add-on has seen of it. One that only reads has the zero value.
type Witness struct {
	// Since is when it first looked.
	Since, Now time.Time
	// SawUnready says that it has seen the revision of the known timing applied and not ready.
	SawUnready bool
	Progress   SetProgress
}

// Next returns the timing after an outcome of the stored add-on. It is zero for one that installs nothing
// itself. Ready is meant as the add-on's own API means it, since only that is sure to change its status.
func (t Timing) Next(o Outcome, stored *object.Object, w Witness) Timing {
	state, _ := RecordedState(stored)
	next := t
	if o.Release != nil && o.Release.Record != nil {
		next = t.ofRelease(o.Release.Record)
	} else if o.Set != nil {
		next = t.ofSet(o, stored, w)
	}
	if next.Began.IsZero() || !next.Ready.IsZero() {
		return next
	}
	same, ready := next.Revision == t.Revision && next.Began.Equal(t.Began), o.Ready || o.ReadyByAPI
	sawBegin := !w.Since.IsZero() && !next.Estimated && !next.Began.Before(w.Since)
	adopted := o.Release != nil && o.Release.Record != nil && o.Release.Record.Note.Foreign
	wasReady := state == Ready && !stored.Reported.Before(next.Began.Truncate(time.Second))
	switch {
	case ready && (sawBegin || (same && w.SawUnready && !adopted)):
		next.Ready = w.Now
	case ready, wasReady && !sawBegin && !same:
		next.Ready, next.Estimated = estimateReady(next.Began, stored.Reported), true
	}
	return next
}

func (t Timing) ofRelease(record *release.Record) Timing {
	number := strconv.Itoa(record.Number)
	if number == t.Revision && record.LastDeployed.Equal(t.Began) {
		return t
	}
	return Timing{Revision: number, Began: record.LastDeployed}
}

// ofSet returns t until something of another revision is written.
func (t Timing) ofSet(o Outcome, stored *object.Object, w Witness) Timing {
	progress := w.Progress
	switch {
	case slices.ContainsFunc(o.Set.Members, func(m Member) bool { return m.Addon }):
		return Timing{} // The timings of its add-ons tell of it.
	case w.Since.IsZero() && t.Began.IsZero(): // A reader has only the estimate.
	case progress.Revision == "" || progress.Revision == t.Revision:
		return t
	case !progress.FirstWrite.IsZero():
		return Timing{Revision: progress.Revision, Began: progress.FirstWrite}
	case !progress.Complete && !o.Applied:
		return t
	}
	var until time.Time
	if state, _ := RecordedState(stored); state == Ready {
		until = stored.Reported
	}
	if edited := lastEdit(o.Set.Members, until); edited.After(t.Began) && edited.After(t.Ready) {
		return Timing{Revision: progress.Revision, Began: edited, Estimated: true}
	}
	t.Revision = progress.Revision // It had nothing to write.
	return t
}

// lastEdit returns when a set last wrote a member. An edit after until, if that is set, is taken for drift or its repair.
func lastEdit(members []Member, until time.Time) (last time.Time) {
	for _, m := range members {
		if m.Live == nil || m.Checked || !m.Written {
			continue
		}
		for _, when := range []time.Time{m.Live.CreationTimestamp.Time, m.Live.Edited} {
			if when.After(last) && (until.IsZero() || !when.After(until)) {
				last = when
			}
		}
	}
	return last
}

// estimateReady goes by the last write of the status, which the API server records to the second.
func estimateReady(began, reported time.Time) time.Time {
	if reported.Before(began) || reported.Sub(began) > longestEstimate {
		reported = began
	}
	return reported.Truncate(time.Second).Add(time.Second)
}

// SetProgress is how far a set has got with its newest revision.
type SetProgress struct {
	// Revision identifies the objects as they are to be applied. It is empty while they are unknown.
	Revision string
	// FirstWrite is when this process first wrote one of them. Restoring a deleted object does not count.
	FirstWrite time.Time
	// Complete is set if an earlier reconcile has applied them all.
	Complete bool
}
