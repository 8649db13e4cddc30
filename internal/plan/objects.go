package plan

import (
	"context"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// writer says what writes an object.
type writer int

const (
	bySet       writer = iota
	byAction           // a Helm action
	byRepair           // drift repair, in a release that gets no new revision
	asNamespace        // a Helm action, if the release's namespace is missing
	asCRD              // a Helm action, from the chart's crds folder
	asHook             // a Helm action, as a hook
	unknown            // a set, from a manifest that is not known in full
)

// want is one object that an add-on would write.
type want struct {
	by, shownBy *entry
	desired     *object.Object
	writer      writer
	// revision is set for an object of a Helm action, and previous is its last manifest, if known.
	revision *revision
	previous *object.Object
	// decided is what the engine would do, and change is how that is shown.
	decided changeset.Change
	change  Change
	// drift is set for an object that differs from its manifest, and stays so.
	drift *Drift
}

func (w *want) ownership() addon.Ownership {
	return w.by.unit().Objects().PolicyOf(w.desired.Ref(), nil, nil).Ownership
}

// onlyCreates reports whether the object is left to any add-on that has it in full.
func (w *want) onlyCreates() bool {
	return w.writer == asNamespace || w.writer == asCRD || w.ownership() == addon.CreateOnly
}

func (w *want) claims() bool {
	return !w.onlyCreates() && w.writer != asHook && w.ownership() == addon.Owned
}

func (p *planner) compareObjects(ctx context.Context) error {
	if p.DeletionsOnly {
		return nil
	}
	var wants []*want
	for _, a := range p.addons {
		if idle := a.idle(); idle != "" && a.item != nil {
			a.note("%s", idle)
		} else {
			wants = append(wants, a.wants...)
		}
	}
	return each(wants, func(w *want) error { return p.compare(ctx, w) })
}

// decide asks changeset about an object, as the engine will.
func (p *planner) decide(w *want, live *object.Object, placeholder bool) error {
	switch {
	case w.by.unit().Objects().Ignores(w.desired):
		w.decided = changeset.DecideOne(w.by.unit(), w.by.facts(), changeset.Object{Ref: w.desired.Ref(), Desired: w.desired})
		return nil // The engine does not look at the live object either.
	case w.writer != asNamespace && w.writer != asCRD:
	case live == nil:
		w.decided = changeset.Change{Action: changeset.Create}
		return nil
	case w.writer == asCRD:
		w.decided = changeset.Change{Action: changeset.Update}
		return nil
	default:
		w.decided = changeset.Change{Action: changeset.Keep, Reason: changeset.Exists}
		return nil
	}
	o, err := p.describe(w.by, changeset.Object{Ref: w.desired.Ref(), Desired: w.desired, Live: live, Placeholder: placeholder})
	o.Written = live == nil && w.hasRun(o.Listed)
	facts := w.by.facts()
	if w.writer == byAction {
		facts.Revision, o.Leftover = w.revision.kind, w.revision.record.HasLeftover(o.Ref)
	}
	w.decided = changeset.DecideOne(w.by.unit(), facts, o)
	return err
}

// compare fills in the change of one object, or leaves it empty.
func (p *planner) compare(ctx context.Context, w *want) error {
	ref := w.desired.Ref()
	w.change.Ref = ref
	switch w.writer {
	case unknown:
		return nil
	case asHook:
		w.change.Action = Run
		return nil
	}
	if w.writer == byAction && w.by.deletes(ref) { // A remedy deletes it first.
		w.change.Action = Create
		return nil
	}
	version := ""
	if p.Cluster.APIs().Serves(w.desired.GroupVersionKind()) {
		version = w.desired.Version()
	}
	// One list for each kind settles most objects. The others are read with their managed fields.
	cached, err := w.by.owner.GetCached(ctx, p.view, ref, version, false)
	if cached != nil {
		err = p.decide(w, cached, false)
	}
	if err != nil {
		return err
	}
	if cached != nil && w.staysAsItIs(cached) {
		p.flagRival(w, cached)
		return nil
	}
	live, err := p.Cluster.Fetch(ctx, ref, version)
	if err != nil {
		return err
	}
	var current *object.Object
	if live != nil {
		current = object.FromUnstructured(live)
	}
	if err := p.decide(w, current, live != nil && apply.IsPlaceholder(live)); err != nil {
		return err
	}
	switch {
	case w.staysAsItIs(current):
		p.flagRival(w, current)
		return nil
	case w.decided.Action == changeset.Refuse:
		w.shownBy.failure(OtherOwner, ref, "%s", refusalOf(w.decided))
		return nil
	case w.by.unrepaired() != "" && (w.decided.Action == changeset.Keep || (w.writer == byRepair && live == nil)):
		return p.compareDrift(ctx, w, current, w.by.unrepaired())
	case live == nil:
		return p.compareAbsent(ctx, w)
	case w.ownership() == addon.Shared:
		return p.compareMerged(w, live)
	}
	w.change.Action, w.change.From = actionOf(w.decided)
	return p.compareLive(ctx, w, live)
}

// flagRival flags an object that another add-on keeps, and gives other content.
func (p *planner) flagRival(w *want, live *object.Object) {
	if !w.decided.YieldsToRival() {
		return
	}
	peer, theirs := w.decided.Peer.Ref, live
	if rival := p.byRef[peer]; rival != nil {
		if at := slices.IndexFunc(rival.wants, func(other *want) bool { return other.desired.Ref() == w.change.Ref }); at >= 0 {
			theirs = rival.wants[at].desired
		}
	}
	if changeset.HasOtherContent(w.desired, theirs) {
		w.shownBy.failure(OtherOwner, w.change.Ref, "keeps different content, applied by %s, so apply will fail; keep it in only one of them", peer)
	}
}

// staysAsItIs reports whether it is plain, without asking the server, that nothing is written. live may be nil.
func (w *want) staysAsItIs(live *object.Object) bool {
	drift, owner, desired := w.by.unit().Drift, w.by.owner, w.desired
	switch action := w.decided.Action; {
	case w.skipsJob(live):
		return true
	case w.writer == byAction && action == changeset.Update:
		// After a failed revision, the baseline does not tell what was written.
		return w.previous != nil && w.revision.record.Deployed() && object.Digest(w.previous) == object.Digest(desired) && !apply.Differs(owner.WithMetadata(desired), live)
	case action == changeset.Wait:
		return true
	case action != changeset.Keep:
		return false
	case w.decided.Reason != changeset.Unchanged, w.ownership() == addon.Shared, live == nil && desired.Expires():
		return true
	}
	if drift.Exempt != nil {
		desired = drift.Exempt(desired, live)
	}
	return desired == nil || !apply.Differs(owner.WithMetadata(desired), live)
}

// actionOf returns how a write of an existing object is shown, and whose the object is until then.
func actionOf(change changeset.Change) (action Action, from string) {
	switch {
	case change.Reason == changeset.Replaced:
		return Move, change.Peer.Owner.String()
	case change.Action == changeset.Move:
		return Move, change.Peer.Ref.String()
	case change.Reason == changeset.Placeholder:
		return Adopt, "Keelson's placeholder"
	case change.Action == changeset.Adopt:
		return Adopt, change.Other
	}
	return Update, ""
}

// refusalOf continues a sentence that begins with the object's name.
func refusalOf(change changeset.Change) string {
	cause, advice, _ := strings.Cut(strings.TrimPrefix(change.Refusal().Error(), change.Ref.String()+" "), "; ")
	return cause + ", so apply will fail; " + advice
}

func (p *planner) compareAbsent(ctx context.Context, w *want) error {
	if w.writer == asCRD && w.revision.options.CRDs == release.SkipCRDs {
		w.by.note("%s is not created, because the release's CRD policy is Skip", w.change.Ref)
		return nil
	}
	w.change.Action = Create
	if unready, err := p.bringsPrerequisite(ctx, w.desired); unready || err != nil || w.ownership() == addon.Shared {
		return err
	}
	var err error
	if w.writer == byAction && w.revision.clientSide() {
		_, err = release.DryRunClientSide(ctx, w.applier(), w.manifest(), w.revision.baseline)
	} else {
		_, err = w.applier().Apply(ctx, w.manifest(), apply.Options{DryRun: true, Force: true})
	}
	return p.judgeRefusal(ctx, w, err)
}

func (w *want) applier() apply.Applier { return apply.Applier{Cluster: w.by.target, Owner: w.by.owner} }

func (w *want) manifest() *unstructured.Unstructured {
	if w.writer == asCRD {
		return w.revision.folder.Manifest(w.desired)
	}
	if w.onlyCreates() {
		return w.desired.ToUnstructured()
	}
	return w.by.owner.WithMetadata(w.desired)
}

func (p *planner) compareMerged(w *want, live *unstructured.Unstructured) error {
	before, _ := live.MarshalJSON()
	patch, _ := w.desired.MarshalJSON()
	merged, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	after := &unstructured.Unstructured{}
	if err := after.UnmarshalJSON(merged); err != nil {
		return err
	}
	w.change.Action, w.change.Fields = Update, diffObjects(live, after)
	return p.maskFields(w, live, after)
}
