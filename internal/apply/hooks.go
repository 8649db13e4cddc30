package apply

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-dev/keelson/internal/object"
)

// hookManager gets the fields that a release's hooks have changed or removed. A hook's kubectl shares its entry in
// managedFields with that of any person, whose next edit would otherwise make all its fields look like theirs.
const hookManager = "keelson-hook"

// HookRun is when a hook ran, by the API server's clock. One that has only just ended has no Completed.
type HookRun struct{ Started, Completed time.Time }

// covers reports whether an entry was last written during the run. Its time is cut to the second, and one of the
// scale subresource has none.
func (r HookRun) covers(entry metav1.ManagedFieldsEntry) bool {
	if entry.Time == nil {
		return r.Completed.IsZero()
	}
	return !entry.Time.Time.Before(r.Started.Truncate(time.Second)) && (r.Completed.IsZero() || !entry.Time.After(r.Completed))
}

// withHookWrites returns a live object in which hookManager has what changed during the owner's HookRuns, or nil if
// they left it as the manifest says.
func (o Owner) withHookWrites(manifest, live *unstructured.Unstructured) *unstructured.Unstructured {
	if len(o.HookRuns) == 0 {
		return nil
	}
	entries, during := live.GetManagedFields(), fieldpath.NewSet()
	byHook := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != hookManager && entry.Manager != o.Manager && entry.Subresource != "status" && !isAutoscaler(entry.Manager) &&
			!wroteMarks(managedFields{entry, fieldsOf(entry)}) && slices.ContainsFunc(o.HookRuns, func(run HookRun) bool { return run.covers(entry) })
	}
	for _, entry := range entries {
		if byHook(entry) {
			during = during.Union(storedFields(object.RefOf(live), fieldsOf(entry)))
		}
	}
	justEnded := slices.ContainsFunc(o.HookRuns, func(run HookRun) bool { return run.Completed.IsZero() })
	changed := changedByHooks(manifest, live, during, justEnded)
	if changed.Empty() {
		return nil
	}
	hooks := metav1.ManagedFieldsEntry{
		Manager: hookManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: live.GetAPIVersion(),
		Time: &metav1.Time{Time: o.HookRuns[len(o.HookRuns)-1].Started}, FieldsType: "FieldsV1",
	}
	var rest []metav1.ManagedFieldsEntry
	taken := changed
	for _, entry := range entries {
		switch {
		case entry.Manager == hookManager, byHook(entry) && isEditor(entry.Manager):
			taken = taken.Union(fieldsOf(entry))
			continue
		case byHook(entry): // It may be a controller, which keeps the rest.
			entry.FieldsV1 = encodeFields(fieldsOf(entry).Difference(changed))
		}
		rest = append(rest, entry)
	}
	hooks.FieldsV1 = encodeFields(taken)
	result := live.DeepCopy()
	result.SetManagedFields(append(rest, hooks))
	return result
}

// changedByHooks returns the manifest's fields that hooks have changed or removed, given those that were written
// while they ran. A removal leaves no trace. It is theirs if they have only just ended, or put something in its place.
func changedByHooks(manifest, live *unstructured.Unstructured, during *fieldpath.Set, justEnded bool) *fieldpath.Set {
	whole, changed := manifest.DeepCopy(), fieldpath.NewSet()
	object.FoldStringData(whole)
	rootOf(whole, live).walk(func(n node, children []node) bool {
		if n.atomic || len(children) == 0 {
			if n.want != nil && n.have != nil && during.Has(n.path) && !(comparison{edited: true}).holds(n.want, n.have) {
				changed.Insert(n.path)
			}
			return false
		}
		replaced := !n.inMetadata() && slices.ContainsFunc(children, func(child node) bool { return child.extra() && hasAtOrBelow(during, child.path) })
		for _, child := range children {
			added := child.extra() && child.isItem() && during.Has(child.path)
			removed := child.missing() && (replaced || (justEnded && !(comparison{}).holds(child.want, nil)))
			if added || removed {
				changed.Insert(child.path)
			}
		}
		return n.want != nil
	})
	return changed
}

// MarkHookWrites records on an object what the owner's HookRuns have changed of its manifest, so that this is no
// drift, whatever happens later. It writes nothing if they changed nothing.
func (a Applier) MarkHookWrites(ctx context.Context, manifest *unstructured.Unstructured) error {
	return retryIfChanged(func() error {
		live, err := a.Cluster.Fetch(ctx, object.RefOf(manifest), manifest.GroupVersionKind().Version)
		if live == nil || !a.Owner.Owns(live) || !Differs(manifest, object.FromUnstructured(live)) {
			return err
		}
		stored, err := a.withoutStrays(ctx, manifest, live)
		if err != nil {
			return err
		}
		if marked := a.Owner.withHookWrites(stored, live); marked != nil {
			return a.storeManagedFields(ctx, live, marked.GetManagedFields())
		}
		return nil
	})
}
