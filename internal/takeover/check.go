package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
)

// Request says how Keelson will be set up, and what a person has agreed to.
type Request struct {
	// Frontends have the settings that the operator will have.
	Frontends []addon.Frontend
	Helm      *release.Helm
	// Accepted names the add-ons that may change.
	Accepted []object.Pattern
}

// Check plans Keelson's first reconcile, and adds a blocker for all that it would disturb.
func (t *Takeover) Check(ctx context.Context, request Request) error {
	t.frontends, t.adopts = request.Frontends, map[object.Ref]bool{}
	folder, err := preflight.CheckLive(ctx, preflight.Options{Frontends: t.frontends, Helm: request.Helm, Cluster: t.cluster}, t.addons)
	if err != nil {
		return err
	}
	if t.Plan, err = plan.OfStored(ctx, plan.Request{Cluster: t.cluster, Helm: request.Helm, Folder: folder, Set: object.Ref{Name: t.Original}}); err != nil {
		return err
	}
	for _, pattern := range request.Accepted {
		if !slices.ContainsFunc(t.Plan.Addons, func(planned *plan.Addon) bool { return pattern.Matches(planned.Ref) }) {
			return fmt.Errorf("cannot accept %s, which is not an add-on of %s", pattern, t.Original)
		}
	}
	for _, problem := range folder.Problems {
		if problem.Severity != manifest.Note {
			t.note("%s", problem.Message)
		}
	}
	items := map[object.Ref]*preflight.Item{}
	for _, item := range folder.Items {
		items[item.Object.Ref()] = item
	}
	for _, planned := range t.Plan.Addons {
		// One without an item is of another API, and would be removed with a set's member.
		item := cmp.Or(items[planned.Ref], &preflight.Item{})
		if err := t.checkPending(ctx, item.Unit); err != nil {
			return err
		}
		if set := item.Unit.Objects(); set != nil && fault.IsStall(set.Unfinished) {
			t.note("%s would stall: %v", planned.Ref, set.Unfinished)
		}
		t.adopts[planned.Ref] = (planned.NewRevision || planned.Action == plan.Adopt) && runsHelmItself(item.Unit)
		if slices.ContainsFunc(request.Accepted, func(pattern object.Pattern) bool { return pattern.Matches(planned.Ref) }) {
			continue
		}
		for _, harm := range t.harmsOf(planned) {
			t.Blockers = append(t.Blockers, Blocker{planned.Ref, harm})
		}
	}
	return nil
}

// runsHelmItself reports whether an add-on is a release on whose record the operator leaves its note.
func runsHelmItself(unit *addon.Unit) bool {
	content := unit.Release()
	return content != nil && (content.Jobs == nil || !content.Jobs.Wanted)
}

// checkPending refuses to stop the original in the middle of a Helm action.
func (t *Takeover) checkPending(ctx context.Context, unit *addon.Unit) error {
	if unit == nil || unit.Release() == nil || unit.Kubeconfig != nil {
		return nil
	}
	view := t.cluster.NewView(func() {})
	defer view.Close()
	record, err := new(release.Reader).Read(ctx, view, unit.Release().Identity)
	if record != nil && record.Pending() && record.Note.Holder == "" {
		t.Refuse("%s is %s; wait until that ends, or undo it with helm rollback", unit.Release().Ref(), record.Status)
	}
	return err
}

// harmsOf lists what the plan of an add-on would disturb, or cannot rule out.
func (t *Takeover) harmsOf(planned *plan.Addon) (harms []string) {
	add := func(format string, args ...any) { harms = append(harms, fmt.Sprintf(format, args...)) }
	if planned.KnownAfterApply != "" {
		add("its changes cannot be determined: %s", planned.KnownAfterApply)
	}
	if planned.NewRevision {
		add("its release would get a new Helm revision")
	}
	for _, ref := range planned.Uninstalls {
		add("%s would be uninstalled", ref)
	}
	for _, risk := range planned.Risks {
		if risk.Kind != plan.OtherOwner && risk.Kind != plan.Unapplied {
			add("%s: %s", risk.Object, risk.Message)
		}
	}
	for _, change := range planned.Objects {
		switch {
		case change.Action == plan.Delete:
			add("%s would be deleted", change.Ref)
		case redeploysAgent(change):
			add("the agent of %s would be redeployed", change.Ref)
		case t.isAddon(change.Ref) && change.Action == plan.Create:
			add("%s would be created", change.Ref)
		case t.isAddon(change.Ref) && changes(change, "spec"):
			add("the spec of %s would change", change.Ref)
		case change.Group == object.Job.Group && changes(change, "spec.jobTemplate"),
			change.KnownAfterApply != "" && changes(change, "spec.template"):
			add("the pod template of %s would change", change.Ref)
		}
	}
	return harms
}

func (t *Takeover) isAddon(ref object.Ref) bool {
	return slices.ContainsFunc(t.frontends, func(frontend addon.Frontend) bool { return frontend.API().Kind.GroupKind() == ref.GroupKind() })
}

func changes(change plan.Change, path string) bool {
	return slices.ContainsFunc(change.Fields, func(field plan.Field) bool { return strings.HasPrefix(field.Path+".", path+".") })
}
