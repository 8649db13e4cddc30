package addon_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

func second(n int) time.Time { return time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC) }

func withCondition(kind, status, message string) *object.Object {
	condition := map[string]any{"type": kind, "status": status, "message": message}
	return object.FromUnstructured(&unstructured.Unstructured{Object: map[string]any{"status": map[string]any{"conditions": []any{condition}}}})
}

func TestTheNextTiming(t *testing.T) {
	ready, unready, waiting := addon.AllReady, addon.Status{State: addon.Progressing, Applied: true}, addon.Status{State: addon.Waiting}
	stored := func(status string, reported int) *object.Object {
		o := withCondition("Ready", status, "")
		o.Reported = second(reported)
		return o
	}
	chart := func(status addon.Status, number, deployed int) addon.Outcome {
		record := &release.Record{Revision: release.Revision{Number: number, LastDeployed: second(deployed)}}
		return addon.Outcome{Status: status, Release: &addon.ReleaseOutcome{Record: record}}
	}
	set := func(status addon.Status, edited int) addon.Outcome {
		live := &object.Object{Edited: second(edited)}
		live.CreationTimestamp.Time = second(1)
		return addon.Outcome{Status: status, Set: &addon.SetOutcome{Members: []addon.Member{{Live: live, Written: true}}}}
	}
	adopted, ofAddons := chart(ready, 1, 1), set(ready, 70)
	adopted.Release.Record.Note.Foreign, ofAddons.Set.Members[0].Addon = true, true

	none, open, done := addon.Timing{}, addon.Timing{Revision: "1", Began: second(1)}, addon.Timing{Revision: "1", Began: second(1), Ready: second(51)}
	reader := addon.Witness{}
	fromStart := addon.Witness{Since: second(0), Now: second(81)}
	restarted := addon.Witness{Since: second(60), Now: second(81)}
	sawUnready := addon.Witness{Since: second(60), Now: second(81), SawUnready: true}
	with := func(progress addon.SetProgress) addon.Witness {
		return addon.Witness{Since: second(60), Now: second(81), Progress: progress}
	}
	wrote := func(revision string) addon.Witness {
		return with(addon.SetProgress{Revision: revision, FirstWrite: second(70)})
	}
	found := with(addon.SetProgress{Revision: "2"})

	for name, c := range map[string]struct {
		known   addon.Timing
		outcome addon.Outcome
		stored  *object.Object
		witness addon.Witness
		want    string
	}{
		"nothing is installed":                {none, addon.Outcome{Status: ready}, stored("True", 5), fromStart, "none"},
		"an install under way":                {none, chart(unready, 1, 1), stored("False", 1), fromStart, "1: 1 to open"},
		"an install gets ready":               {open, chart(ready, 1, 1), stored("False", 1), fromStart, "1: 1 to 81"},
		"ready by its API alone":              {open, chart(addon.Status{Applied: true, ReadyByAPI: true}, 1, 1), stored("False", 1), fromStart, "1: 1 to 81"},
		"a pod restarts":                      {done, chart(unready, 1, 1), stored("True", 51), fromStart, "1: 1 to 51"},
		"the pod is back":                     {done, chart(ready, 1, 1), stored("False", 70), sawUnready, "1: 1 to 51"},
		"the release is not read yet":         {done, addon.Outcome{Status: waiting}, stored("True", 81), reader, "1: 1 to 51"},
		"an upgrade":                          {done, chart(unready, 2, 70), stored("True", 70), fromStart, "2: 70 to open"},
		"an upgrade, as a reader sees it":     {done, chart(unready, 2, 70), stored("True", 51), reader, "2: 70 to open"},
		"a reinstall has the same number":     {done, chart(ready, 1, 70), stored("False", 70), fromStart, "1: 70 to 81"},
		"a successor sees it get ready":       {open, chart(ready, 1, 1), stored("False", 9), sawUnready, "1: 1 to 81"},
		"it got ready while nothing ran":      {open, chart(ready, 1, 1), stored("False", 9), restarted, "1: 1 to 10, estimated"},
		"and a reader says the same":          {open, chart(ready, 1, 1), stored("False", 9), reader, "1: 1 to 10, estimated"},
		"no record":                           {none, chart(ready, 1, 1), stored("True", 50), reader, "1: 1 to 51, estimated"},
		"no record, and a pod restarts":       {none, chart(unready, 1, 1), stored("True", 50), restarted, "1: 1 to 51, estimated"},
		"no record, and a much later status":  {none, chart(ready, 1, 1), stored("True", 5000), reader, "1: 1 to 2, estimated"},
		"an adopted release recovers":         {open, adopted, stored("False", 5000), sawUnready, "1: 1 to 2, estimated"},
		"a set is written":                    {done, set(ready, 71), stored("True", 51), wrote("2"), "2: 70 to 81"},
		"a set's next revision waits":         {done, set(waiting, 60), stored("False", 70), found, "1: 1 to 51"},
		"drift is repaired":                   {done, set(ready, 70), stored("True", 75), wrote("1"), "1: 1 to 51"},
		"a reader after the repair":           {done, set(ready, 70), stored("True", 75), reader, "1: 1 to 51"},
		"a revision with nothing to write":    {done, set(ready, 70), stored("True", 51), found, "2: 1 to 51"},
		"the writer was killed":               {done, set(ready, 55), stored("False", 55), found, "2: 55 to 56, estimated"},
		"a set with no record, after a drift": {none, set(ready, 70), stored("True", 50), reader, ": 1 to 51, estimated"},
		"a set of add-ons":                    {done, ofAddons, stored("True", 51), wrote("2"), "none"},
	} {
		timing, got := c.known.Next(c.outcome, c.stored, c.witness), "none"
		if !timing.Began.IsZero() {
			end := "open"
			if !timing.Ready.IsZero() {
				end = fmt.Sprint(timing.Ready.Sub(second(0)).Seconds())
			}
			got = fmt.Sprintf("%s: %v to %s", timing.Revision, timing.Began.Sub(second(0)).Seconds(), end)
		}
		if timing.Estimated {
			got += ", estimated"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestARecordedTimingIsReadOnlyInAKnownFormat(t *testing.T) {
	timing := addon.Timing{Revision: "3", Began: second(1).Add(time.Nanosecond), Ready: second(2)}
	for message, want := range map[string]addon.Timing{
		timing.Message(): timing,
		`{"format":1,"revision":"3","began":"2026-01-01T00:00:01Z"}`: {Revision: "3", Began: second(1)},
		`{"format":2,"revision":"3","began":"2026-01-01T00:00:01Z"}`: {},
		`{"format":1,"revision":"3","began":"noon"}`:                 {},
		"in other words": {},
	} {
		if got := addon.RecordedTiming(withCondition(addon.ConditionTiming, "True", message)); got != want {
			t.Errorf("%s: got %+v, want %+v", message, got, want)
		}
	}
}
