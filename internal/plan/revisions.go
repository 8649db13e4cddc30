package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Revisions are two states of a folder, as preflight.CheckChange returns them.
type Revisions struct {
	Set           object.Ref
	Before, After *preflight.Folder
	Helm          *release.Helm
	// NoCharts shows the changes of Helm values, since no rendered field tells of them.
	NoCharts bool
}

// Compare returns what going from one revision to the other would change. It compares manifests, and
// asks no server. What is not known in one revision is neither created nor deleted.
func Compare(ctx context.Context, r Revisions) (*Plan, error) {
	c := &comparison{Revisions: r, before: newListing(r.Set, r.Before), after: newListing(r.Set, r.After), addons: map[object.Ref]*Addon{}}
	for _, ref := range object.Union(c.before.order, c.after.order) {
		c.addons[ref] = &Addon{Ref: ref}
	}
	pairs := c.pairs()
	var order []*Addon
	for _, ref := range slices.Concat(c.after.order, object.Without(c.before.order, c.after.order)) {
		order = append(order, c.addons[ref])
	}
	if err := each(order, func(a *Addon) error { return c.compareAddon(ctx, a, pairs[a.Ref]) }); err != nil {
		return nil, err
	}
	plan := &Plan{Set: r.Set.Name, Summary: map[Action]int{}, Addons: order}
	for _, a := range order {
		plan.Summary[a.Action]++
	}
	return plan, nil
}

type comparison struct {
	Revisions
	before, after *listing
	addons        map[object.Ref]*Addon
}

// pair is one object in both revisions. Either may be nil. uncompared says that the base may have it all the same.
type pair struct {
	before, after *listed
	uncompared    bool
}

// pairs returns the objects that may differ, by the add-on that they are shown with.
func (c *comparison) pairs() map[object.Ref][]pair {
	pairs := map[object.Ref][]pair{}
	for _, o := range c.after.objects {
		old := c.before.byKey[o.key]
		if old == nil || old.ownerRef() != o.ownerRef() || object.Digest(old.Object) != object.Digest(o.Object) {
			pairs[o.shownBy] = append(pairs[o.shownBy], pair{old, o, old == nil && c.before.hides(c.after, o)})
		}
	}
	for _, o := range slices.Backward(c.before.objects) {
		if c.after.byKey[o.key] == nil && !o.hook && !c.after.hides(c.before, o) {
			pairs[o.shownBy] = append(pairs[o.shownBy], pair{before: o})
		}
	}
	return pairs
}

// staying says why an object that the revision drops is not deleted, or is "".
func (c *comparison) staying(o *listed) string {
	owner, policy := apply.SetOwner(c.Set), addon.ObjectPolicy{}
	if o.by != nil && o.by.Unit.Objects() != nil {
		owner, policy = o.by.Unit.Objects().Owner, o.by.Unit.Objects().PolicyOf(o.Ref(), o.Object, nil)
	}
	switch now := c.after.addons[o.ownerRef()]; {
	case o.ofCRDs:
		return "it comes from a chart's crds folder"
	case owner.Keeps(o.Object):
		return "it is protected from pruning"
	case policy.Ignore:
		return "it was never applied"
	case policy.Ownership != addon.Owned, now == nil && policy.Orphan:
		return o.ownerRef().String() + " leaves it"
	case now != nil && now.Unit.Objects() != nil && !now.Unit.Objects().Prune.Deletes():
		return "pruning is off"
	case now == nil && o.by != nil && o.by.Unit.Orphan != "":
		return fmt.Sprintf("%s does not delete its objects: %s", o.ownerRef(), o.by.Unit.Orphan)
	case now == nil && o.by != nil:
		if set := c.before.byKey[listingKey{Ref: o.ownerRef()}]; set != nil && c.staying(set) != "" {
			return o.ownerRef().String() + " stays"
		}
	}
	return ""
}

func (c *comparison) compareAddon(ctx context.Context, a *Addon, pairs []pair) error {
	before, after := c.before.addons[a.Ref], c.after.addons[a.Ref]
	volatile := sync.OnceValues(func() (map[object.Ref][]string, error) {
		again, err := c.Helm.RenderAgain(ctx, after.Rendering)
		if err != nil {
			return nil, err
		}
		return differences(after.Rendering.Everything(), again.Everything()), nil
	})
	var deleted []object.Ref
	for _, p := range pairs {
		change, err := c.compareObject(ctx, a, p, volatile)
		if err != nil {
			return err
		}
		if change.Action == "" {
			continue
		}
		a.Objects = append(a.Objects, change)
		if p.after != nil {
			continue
		}
		if why := c.staying(p.before); why != "" {
			a.Notes = append(a.Notes, fmt.Sprintf("%s stays in the cluster, because %s", change.Ref, why))
		} else {
			deleted = append(deleted, change.Ref)
			a.flagLoss(change.Ref, p.before.Object)
		}
	}
	a.flagDeletions(deleted)
	c.compareReleases(a, before, after)
	c.conclude(a, before, after)
	if len(a.Objects)+len(a.Values) > 0 {
		a.redact(knownSecrets(before, after))
	}
	return nil
}

// compareObject returns a change without an action if the two differ in nothing that counts.
func (c *comparison) compareObject(ctx context.Context, a *Addon, p pair, volatile func() (map[object.Ref][]string, error)) (Change, error) {
	present := cmp.Or(p.after, p.before)
	change := Change{Ref: secret.MaskRef(present.Ref(), present.secrets(ctx)...), Action: Update}
	change.Name = cmp.Or(change.Name, present.GenerateName)
	masked := func(o *listed) *object.Object {
		if o == nil {
			return nil
		}
		return object.FromUnstructured(secret.Mask(o.ToUnstructured(), o.secrets(ctx)...).Object())
	}
	switch {
	case p.after == nil:
		change.Action = Delete
		return change, nil
	case p.uncompared:
		change.KnownAfterApply = "its state in the base revision"
		return change, nil
	case p.before == nil:
		change.Action = Create
	case p.before.ownerRef() != p.after.ownerRef():
		change.Action, change.From = Move, cmp.Or(p.before.ownerRef(), c.Set).String()
	}
	if p.before != nil {
		before, after := p.before.comparable(), p.after.comparable()
		change.Fields = diffObjects(before, after)
		if len(change.Fields) == 0 && change.Action == Update {
			return Change{}, nil
		}
		if restarts(present.Ref(), change.Fields) {
			a.flag(Restart, change.Ref, restartMessage)
		}
		if p.after.rendering != nil {
			paths, err := volatile()
			if err != nil {
				return change, err
			}
			change.setAside(paths[present.Ref()])
		}
		mask := fieldMask{
			desired: p.after.Object, stored: p.before.secrets(ctx), next: p.after.secrets(ctx), showValues: c.NoCharts,
			isValues: func(ref object.Ref) bool { return c.before.values[ref] || c.after.values[ref] },
		}
		mask.applyTo(&change, before, after)
	}
	if p.after.hook {
		change.Action = Run
	}
	a.flagVersions(change)
	if hasRules(change.GroupKind()) {
		a.flagRules(change.Ref, masked(p.before), masked(p.after))
	}
	return change, nil
}

// compareReleases names the chart and the values that change.
func (c *comparison) compareReleases(a *Addon, before, after *preflight.Item) {
	if after == nil || after.Unit.Release() == nil {
		return
	}
	next := after.Unit.Release()
	if after.Rendering != nil {
		a.Detail = after.Rendering.Chart.Name + " " + after.Rendering.Chart.Version
	}
	if before == nil || before.Unit.Release() == nil {
		return
	}
	old := before.Unit.Release()
	for _, key := range changedKeys(old.Values, next.Values) {
		a.Values = append(a.Values, fault.Redact(key, slices.Concat(secret.MarkedTexts(before.Object), secret.MarkedTexts(after.Object))))
	}
	if old.Ref() != next.Ref() || old.Namespace != next.Namespace {
		a.Uninstalls = []object.Ref{old.Ref()}
		a.flag(Deletion, a.Ref, "replaces %s with a new release, %s/%s", old.Ref(), next.Namespace, next.Name)
	}
	if before.Rendering == nil || after.Rendering == nil {
		return
	}
	from, to := before.Rendering.Chart, after.Rendering.Chart
	if from.Name != to.Name || from.Version != to.Version {
		a.Detail = fmt.Sprintf("%s %s to %s", from.Name, from.Version, to.Version)
		if from.Name != to.Name {
			a.Detail = fmt.Sprintf("%s %s to %s %s", from.Name, from.Version, to.Name, to.Version)
		}
		a.Risks = slices.DeleteFunc(a.Risks, func(risk Risk) bool { return risk.Kind == Version && risk.Object == a.Ref })
		a.flag(Version, a.Ref, "chart %s", a.Detail)
	}
	a.NewRevision = from.ContentDigest != to.ContentDigest || len(a.Values) > 0
}

// conclude names the action that an add-on's changes amount to.
func (c *comparison) conclude(a *Addon, before, after *preflight.Item) {
	own := slices.IndexFunc(a.Objects, func(change Change) bool { return change.Ref == a.Ref })
	differs := slices.ContainsFunc(a.Objects, func(change Change) bool {
		return len(change.Fields) > 0 || (change.Action != Move && len(change.Regenerated) == 0)
	})
	switch {
	case own >= 0 && a.Objects[own].Action == Create:
		a.Action = Create
	case own >= 0 && a.Objects[own].Action == Delete:
		a.Action = Remove
	case differs || a.NewRevision || len(a.Values) > 0:
		a.Action = Upgrade
	case slices.ContainsFunc(a.Objects, func(change Change) bool { return change.Action == Move }):
		a.Action = Move
	default: // What a chart makes at random causes no upgrade.
		*a = Addon{Ref: a.Ref, Action: Nothing}
	}
	if a.Action == Nothing || after == nil {
		return
	}
	switch unit := cmp.Or(after.Unit, &addon.Unit{}); {
	case c.after.folder.WhyUnknown(after) != "":
		a.KnownAfterApply = "it could not be rendered"
	case before != nil && c.before.folder.WhyUnknown(before) != "":
		a.KnownAfterApply = "its base could not be rendered, so there is nothing to compare its objects with"
	case after.Unbuilt() != nil && (after.Rendering != nil || unit.Objects() != nil):
		a.KnownAfterApply = after.Unbuilt().Error()
	case unit.Gate.Suspended:
		a.Notes = append(a.Notes, "it is suspended, so its objects are not changed")
	}
}
