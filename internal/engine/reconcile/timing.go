package reconcile

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-dev/keelson/internal/addon"
)

// timer follows an add-on's Timing, which runs ahead of the stored one: a status is never written for it alone.
type timer struct {
	timing  addon.Timing
	witness addon.Witness
}

// NoteRevision is told which revision a set is about to apply, and whether it has done so before in full.
func (rc *Context) NoteRevision(revision string, complete bool) {
	progress := &rc.publisher.timer.witness.Progress
	if progress.Revision != revision {
		*progress = addon.SetProgress{Revision: revision}
	}
	progress.Complete = complete
}

// NoteWrite is called before objects of that revision are written.
func (rc *Context) NoteWrite() {
	if progress := &rc.publisher.timer.witness.Progress; progress.FirstWrite.IsZero() {
		progress.FirstWrite = time.Now()
	}
}

// advanceTiming takes in the outcome.
func (rc *Context) advanceTiming() {
	t := &rc.publisher.timer
	if rc.Observing || rc.Stored == nil {
		*t = timer{}
		return
	}
	if t.witness.Since.IsZero() {
		t.timing, t.witness.Since = addon.RecordedTiming(rc.Stored), rc.Now
	}
	t.witness.Now = time.Now()
	previous := t.timing
	t.timing = previous.Next(rc.Out, rc.Stored, t.witness)
	unready := rc.Out.Applied || rc.Out.State == addon.Failed || !t.witness.Progress.FirstWrite.IsZero()
	t.witness.SawUnready = t.timing.Ready.IsZero() && (unready || (t.witness.SawUnready && t.timing == previous))
}

// withTiming returns a status with the add-on's timing among its conditions. That condition gets the fields
// of Ready, which the CRD is known to keep. A status without Ready gets none.
func (rc *Context) withTiming(status any) any {
	timing := rc.publisher.timer.timing
	if rc.publisher.timer.witness.Since.IsZero() {
		timing = addon.RecordedTiming(rc.Stored)
	}
	var fields map[string]any
	data, err := json.Marshal(status)
	if err != nil || kjson.Unmarshal(data, &fields) != nil {
		return status // The failure shows when it is sent.
	}
	dropTiming(fields)
	conditions, _ := fields["conditions"].([]any)
	ready := slices.IndexFunc(conditions, hasType("Ready"))
	if ready < 0 || timing.Began.IsZero() {
		return fields
	}
	condition := maps.Clone(conditions[ready].(map[string]any))
	maps.Copy(condition, map[string]any{"type": addon.ConditionTiming, "status": "True", "reason": "Recorded", "message": timing.Message()})
	if condition["lastTransitionTime"] != nil {
		condition["lastTransitionTime"] = timing.Began.UTC().Format(time.RFC3339)
	}
	fields["conditions"] = append(conditions, condition)
	return fields
}

// dropTiming takes the timing out of a decoded status.
func dropTiming(status any) {
	fields, _ := status.(map[string]any)
	if conditions, ok := fields["conditions"].([]any); ok {
		fields["conditions"] = slices.DeleteFunc(conditions, hasType(addon.ConditionTiming))
	}
}

func hasType(kind string) func(any) bool {
	return func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["type"] == kind
	}
}
