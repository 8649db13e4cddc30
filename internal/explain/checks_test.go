package explain

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestTheCauseOfAFailedCheckIsWhereTheObjectIsApplied(t *testing.T) {
	checker, owner := object.Ref{Kind: "Kustomization", Name: "checker"}, object.Ref{Kind: "Kustomization", Name: "owner"}
	job, failed := object.NewRef(object.Job, "web", "migrate"), addon.Status{State: addon.Failed}
	set := func(status addon.Status, member addon.Member) addon.Outcome {
		member.Ref, member.Status = job, status
		return addon.Outcome{Status: status, WaitsFor: job, Set: &addon.SetOutcome{Members: []addon.Member{member}}}
	}
	for name, c := range map[string]struct {
		owner           addon.Outcome
		appliedBy, want object.Ref
	}{
		"a set":                     {set(failed, addon.Member{}), owner, owner},
		"a release":                 {addon.Outcome{Status: failed}, owner, owner},
		"a set that sees no fault":  {set(addon.AllReady, addon.Member{}), owner, checker},
		"a release that sees none":  {addon.Outcome{Status: addon.AllReady}, owner, checker},
		"no add-on applies the Job": {addon.Outcome{Status: failed}, object.Ref{}, checker},
	} {
		rows := []engine.Row{{Ref: checker, Outcome: set(failed, addon.Member{Checked: true, AppliedBy: c.appliedBy})}, {Ref: owner, Outcome: c.owner}}
		for range 2 {
			slices.Reverse(rows)
			cluster := Of(engine.Snapshot{Rows: rows})
			if got := cluster.Account(checker); got.Root != c.want.ID() || !strings.HasSuffix(got.Next, "retry "+c.want.Name) || cluster.Root(owner) != owner {
				t.Errorf("%s, %s first: got %+v, and %s for the owner", name, rows[0].Ref.Name, got, cluster.Root(owner))
			}
		}
	}
	alone := Of(engine.Snapshot{Rows: []engine.Row{{Ref: checker, Outcome: set(failed, addon.Member{Checked: true, AppliedBy: owner})}}})
	if got := alone.Account(alone.Root(checker)); !strings.HasSuffix(got.Next, "retry "+owner.ID()) {
		t.Errorf("without the owner's row: got %+v", got)
	}
}

func TestAdviceNamesOnlyWhatExists(t *testing.T) {
	app, pod, hook := object.Ref{Kind: "HelmChart", Name: "app"}, object.NewRef(object.Pod, "web", "x"), object.NewRef(object.Job, "web", "x")
	for _, c := range []struct {
		state addon.State
		cause fault.Cause
		want  string
	}{
		{addon.Failed, fault.Cause{Type: fault.ContainerFailed, Object: pod, Expires: true}, "keelson retry app"},
		{addon.Failed, fault.Cause{Type: fault.CrashLoop, Object: pod, Expires: true}, "keelson retry app"},
		{addon.Failed, fault.Cause{Type: fault.Hook, Object: hook, Expires: true}, "keelson retry app"},
		{addon.Failed, fault.Cause{Type: fault.Hook, Object: hook}, "kubectl logs"},
		{addon.Applying, fault.Cause{Type: fault.Hook, Object: hook, Expires: true}, "kubectl logs"},
		{addon.Progressing, fault.Cause{Type: fault.PodsRefused}, "ServiceAccount"},
		{addon.Progressing, fault.Cause{Type: fault.Paused, Object: object.NewRef(object.Deployment, "web", "x")}, "rollout resume --namespace web deployment/x"},
		{addon.Removing, fault.Cause{Type: fault.Finalizer, Object: hook}, "describe job.batch x --namespace web"},
	} {
		row := engine.Row{Ref: app, Outcome: addon.Outcome{Status: addon.Status{State: c.state, Cause: c.cause}}}
		next := Of(engine.Snapshot{Rows: []engine.Row{row}}).Account(app).Next
		if !strings.Contains(next, c.want) || strings.Contains(next, "kubectl logs") != (c.want == "kubectl logs") {
			t.Errorf("%s, %+v: got %q, want %q", c.state, c.cause, next, c.want)
		}
	}
}
