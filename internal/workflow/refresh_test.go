package workflow

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// follower is a source named git, a ranged HelmRelease named range, or a Kustomization named reader.
type follower struct {
	name, revision string
	status         addon.Status
	spec           string
	// request and handled are the last request to reconcile, and the last one answered.
	request, handled string
}

func (f follower) row(t *testing.T) engine.Row {
	t.Helper()
	kind, field := "apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository", "artifact: {revision: %q}"
	switch f.name {
	case "range":
		kind, field = "apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease", "lastAttemptedRevision: %q"
	case "reader":
		kind, field = "apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization", "lastAttemptedRevision: %q"
	}
	text := fmt.Sprintf("{%s, metadata: {name: %s, resourceVersion: '1%s', annotations: {reconcile.fluxcd.io/requestedAt: %q}}, spec: {path: a, %s}, "+
		"status: {conditions: [{type: Ready}], lastHandledReconcileAt: %q, "+field+"}}", kind, f.name, f.request+f.handled, f.request, f.spec, f.handled, f.revision)
	o := new(object.Object)
	if err := yaml.Unmarshal([]byte(strings.Replace(text, "path: a, path:", "path:", 1)), o); err != nil {
		t.Fatal(err)
	}
	return engine.Row{Ref: o.Ref(), Object: o, Outcome: addon.Outcome{Status: f.status}}
}

func TestRefresh(t *testing.T) {
	ready, working := addon.AllReady, addon.Status{State: addon.Progressing}
	failed, stalled := addon.Status{State: addon.Failed, Message: "no route"}, addon.Status{State: addon.Failed, Stalled: true}
	at := func(name, revision string, status addon.Status) follower {
		return follower{name: name, revision: revision, status: status}
	}
	asked := func(f follower) follower { f.request = "1"; return f }
	answered := func(f follower) follower { f.request, f.handled = "1", "1"; return f }
	type step struct {
		set  addon.Status
		rows []follower
		// want lists the add-ons that are asked, and then how the command goes on.
		want string
	}
	for name, steps := range map[string][]step{
		"nothing has changed": {{ready, []follower{at("git", "new", ready), at("range", "1.1.0", ready), at("reader", "new", ready)}, "done"}},
		"sources come first, and readers follow unasked": {
			{ready, []follower{at("git", "old", ready), at("range", "1.0.0", ready), at("reader", "old", ready)}, "git wait"},
			{ready, []follower{at("git", "old", ready), at("range", "1.0.0", ready)}, "wait"},
			{ready, []follower{asked(at("git", "old", ready)), at("range", "1.0.0", ready)}, "wait"},
			{working, []follower{answered(at("git", "new", ready)), at("range", "1.0.0", ready), at("reader", "old", working)}, "range wait"},
			{ready, []follower{answered(at("git", "new", ready)), answered(at("range", "1.1.0", ready)), at("reader", "new", ready)}, "done"},
		},
		"a newer revision will do, once its readers have seen it": {
			{ready, []follower{at("git", "old", ready)}, "git wait"},
			{ready, []follower{answered(at("git", "newer", ready)), at("reader", "old", ready)}, "reader wait"},
			{ready, []follower{answered(at("git", "newer", ready)), answered(at("reader", "newer", ready))}, "done"},
		},
		"a stall on the old revision is not the end": {
			{stalled, []follower{at("git", "old", ready), at("reader", "old", stalled)}, "git wait"},
			{stalled, []follower{answered(at("git", "new", ready)), at("reader", "old", stalled)}, "reader wait"},
			{stalled, []follower{answered(at("git", "new", ready)), answered(at("reader", "new", stalled))}, "stopped"},
		},
		"the operator cannot reach the source": {
			{ready, []follower{at("git", "old", ready)}, "git wait"},
			{ready, []follower{answered(at("git", "old", failed))}, "GitRepository git has not fetched new: no route"},
		},
		"the operator keeps an older version": {
			{ready, []follower{at("range", "1.0.0", ready)}, "range wait"},
			{ready, []follower{answered(at("range", "1.0.0", ready))}, "HelmRelease range stays at version 1.0.0"},
		},
		"suspended":    {{ready, []follower{{name: "git", revision: "old", status: ready, spec: "suspend: true"}}, "done"}},
		"another spec": {{ready, []follower{{name: "git", revision: "old", status: ready, spec: "path: b"}}, "done"}},
	} {
		var got []string
		r := &refresh{request: func(_ context.Context, ref object.Ref) error { got = append(got, ref.Name); return nil }}
		for name, revision := range map[string]flux.Revision{"git": {Name: "new", Polled: true}, "range": {Name: "1.1.0", Polled: true}, "reader": {Name: "new"}} {
			r.checked = append(r.checked, &checkedRevision{Revision: revision, manifest: follower{name: name}.row(t).Object})
		}
		set := object.Ref{Kind: "AddonSet", Name: "all"}
		for i, step := range steps {
			rows := []engine.Row{{Ref: set, Outcome: addon.Outcome{Status: step.set}}}
			for _, f := range step.rows {
				rows = append(rows, f.row(t))
			}
			got = nil
			switch done, err := r.settled(t.Context(), rows, func(rows []engine.Row) (bool, error) { return settled(rows, set) }); {
			case err != nil:
				got = append(got, err.Error())
			case done:
				got = append(got, "done")
			default:
				got = append(got, "wait")
			}
			if text := strings.Join(got, " "); !strings.HasPrefix(text, step.want) {
				t.Errorf("%s, step %d: got %q, want %q", name, i, text, step.want)
			}
		}
	}
}
