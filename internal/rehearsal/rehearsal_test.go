package rehearsal

import (
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

var web = object.Ref{Kind: "HelmChart", Namespace: "default", Name: "web"}

func TestWhichFailuresAreTheSame(t *testing.T) {
	other := object.Ref{Kind: "HelmChart", Namespace: "default", Name: "web2"}
	for name, c := range map[string]struct {
		base, change Failure
		same         bool
	}{
		"another folder and line": {Failure{File: "/tmp/x/a.yaml", Line: 1, Message: "twice; the other is at /tmp/x/b.yaml:3"}, Failure{File: "a.yaml", Line: 9, Message: "twice; the other is at b.yaml:4"}, true},
		"another file":            {Failure{path: "/a/app.yaml", Message: "bad"}, Failure{path: "/b/app.yaml", Message: "bad"}, false},
		"another object":          {Failure{File: "a.yaml", Message: "ConfigMap app-1: bad"}, Failure{File: "a.yaml", Message: "ConfigMap app-2: bad"}, false},
		"another attempt":         {Failure{Addon: web, Message: "revision 1 failed after 1.5s"}, Failure{Addon: web, Message: "revision 2 failed after 3s"}, true},
		"another pod":             {Failure{Addon: web, Cause: fault.CrashLoop, Message: "pod web-x"}, Failure{Addon: web, Cause: fault.CrashLoop, Message: "pod web-y"}, true},
		"another cause":           {Failure{Addon: web, Cause: fault.CrashLoop}, Failure{Addon: web, Cause: fault.ImagePull}, false},
		"another message":         {Failure{Addon: web, Message: "port is invalid"}, Failure{Addon: web, Message: "name is invalid"}, false},
		"another add-on":          {Failure{Addon: web, Message: "failed"}, Failure{Addon: other, Message: "failed"}, false},
	} {
		if got := (Failures{c.change}).Against(Failures{c.base}); got[0].InBase != c.same || (got.New() == 0) != c.same {
			t.Errorf("%s: got %+v, want the same: %t", name, got, c.same)
		}
	}
}

func TestAFailureOfAStandInIsNotTheChanges(t *testing.T) {
	failures := Failures{{Addon: web, Message: `cidr: Invalid value: "stand-in/24"`}, {Addon: web, Message: `cidr: Invalid value: "10.0.0"`}}.Against(nil)
	if failures.New() != 1 || failures[0].OfStandIn || !failures[1].OfStandIn {
		t.Errorf("got %+v", failures)
	}
}

func TestWhenAnApplyIsStuck(t *testing.T) {
	failed, applying := addon.Status{State: addon.Failed}, addon.Status{State: addon.Applying}
	type moment struct {
		second int
		status addon.Status
		stuck  bool
	}
	for name, moments := range map[string][]moment{
		"a wait":                    {{0, addon.Status{State: addon.Waiting}, false}, {4, addon.Status{State: addon.Waiting}, false}, {5, addon.Status{State: addon.Waiting}, true}},
		"work":                      {{0, applying, false}, {89, applying, false}, {90, applying, true}},
		"a new state gives it time": {{0, applying, false}, {60, failed, false}, {64, failed, false}, {65, failed, true}},
		"a retry gives it none":     {{0, applying, false}, {1, failed, false}, {5, applying, false}, {6, applying, false}, {7, failed, true}},
	} {
		var progress Progress
		for _, m := range moments {
			row := engine.Row{Ref: web}
			row.Status = m.status
			if got := progress.Stuck([]engine.Row{row}, time.Unix(int64(m.second), 0)); got != m.stuck {
				t.Errorf("%s: after %d s, stuck is %t", name, m.second, got)
			}
		}
	}
}
