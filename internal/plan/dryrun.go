package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

const crdChangesFirst = "its CRD changes first"

// compareLive has the server say what the object would become.
func (p *planner) compareLive(ctx context.Context, w *want, live *unstructured.Unstructured) error {
	ref, manifest, whole := w.change.Ref, w.manifest(), live
	if exempt := w.by.unit().Drift.Exempt; exempt != nil && w.decided.Action == changeset.Keep {
		manifest = w.by.owner.WithMetadata(exempt(w.desired, object.FromUnstructured(live)))
	}
	if w.writer == asCRD && p.leavesCRD(w, manifest, live) {
		w.change.Action = ""
		return nil
	}
	after, err := p.dryRun(ctx, w, manifest, live)
	refused := err != nil
	allowed, explained, guardErr := p.guardUpdate(ctx, w, cmp.Or(after, manifest), err)
	if !allowed || guardErr != nil {
		w.change.Action = ""
		return guardErr
	}
	if !explained {
		if err := p.judgeRefusal(ctx, w, err); err != nil {
			return err
		}
	}
	// A patch loses in silence the fields that the present CRD lacks.
	if !refused && w.writer == byAction && w.revision.clientSide() && p.revisesCRD(ref) && apply.Differs(manifest, object.FromUnstructured(after)) {
		refused, w.change.KnownAfterApply = true, crdChangesFirst
	}
	if refused {
		after, live = manifest, &unstructured.Unstructured{Object: project(live.Object, manifest.Object).(map[string]any)}
	}
	if w.writer == byAction {
		for _, key := range w.revision.baseline.DroppedSecretKeys(manifest, after) {
			unstructured.RemoveNestedField(after.Object, "data", key)
		}
	}
	w.change.Fields = diffObjects(live, after)
	written := refused || w.change.Action != Update || (w.writer == bySet && w.decided.Reason == changeset.Changed)
	// An action that finishes an interrupted move changes nothing but the marks, which the fields leave out.
	written = written || (w.writer == byAction && !maps.Equal(live.GetAnnotations(), after.GetAnnotations()))
	if len(w.change.Fields) == 0 && !written {
		w.change.Action = ""
		return nil
	}
	if !refused && restarts(ref, w.change.Fields) {
		w.shownBy.risk(Restart, ref, restartMessage)
	}
	if err := w.setAsideVolatile(); err != nil {
		return err
	}
	return p.maskFields(w, whole, after)
}

// leavesCRD reports whether the action leaves alone an object of its crds folder that exists, and says why if it differs.
func (p *planner) leavesCRD(w *want, manifest, live *unstructured.Unstructured) bool {
	definition, _ := w.desired.Definition()
	why := w.revision.folder.WhyLeft(manifest, live, p.otherDefiner(w.by, definition.Kind))
	if why != "" && apply.CRDDiffers(manifest, live, w.by.owner.Manager) {
		w.by.note("%s", release.LeftAsItIs(w.change.Ref, why))
	}
	return why != ""
}

// dryRun makes the add-on's own write as a dry run, and flags the fields that are somebody else's.
func (p *planner) dryRun(ctx context.Context, w *want, manifest, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	applier, ref, options := w.applier(), w.change.Ref, apply.Options{DryRun: true}
	if w.change.Action == Move && w.decided.Peer.Owner.Manager != "" {
		// The heir gets the old owner's fields, and so removes those that its own manifest lacks.
		applier.Owner.Manager = w.decided.Peer.Owner.Manager
	}
	var written apply.Written
	var err error
	switch {
	case apply.IsPlaceholder(live):
		return applier.Apply(ctx, manifest, apply.Options{DryRun: true, Force: true})
	case w.writer == asCRD:
		return applier.WriteCRD(ctx, manifest, live, options)
	case w.writer == byAction && w.revision.clientSide():
		return release.DryRunClientSide(ctx, applier, manifest, w.revision.baseline)
	case w.writer == byAction:
		options.Force = w.revision.options.ForceConflicts || w.change.Action == Move
		written, err = applier.WriteRevision(ctx, manifest, w.previous, options)
		if fault.IsFieldConflict(err) {
			w.shownBy.failure(OtherOwner, ref, "apply will fail unless the add-on forces conflicts: %s", conflictsOf(err, nil))
			written, err = applier.WriteRevision(ctx, manifest, w.previous, apply.Options{DryRun: true, Force: true})
			return written.Object, err
		}
	case w.decided.Action == changeset.Keep:
		written, err = applier.Repair(ctx, manifest, live, options)
	default:
		applier.Owner.Exclusive = applier.Owner.Exclusive || p.originalWritesDefaults(ref)
		options.Merge = w.decided.Policy.KeepHandEdits
		written, err = applier.Write(ctx, manifest, object.FromUnstructured(live), options)
	}
	if warning := written.Kept.Warning(ref); warning != "" {
		w.shownBy.note("%s", warning)
	}
	switch taken := conflictsOf(written.Conflict, written.Kept); {
	case taken == "", w.change.Action == Move:
	case err == nil && w.decided.Reason == changeset.Inherited && len(diffObjects(live, written.Object)) == 0: // It is not written.
	case w.writer == byAction:
		w.shownBy.risk(OtherOwner, ref, "takes over fields from another field manager: %s", taken)
	default:
		w.shownBy.risk(OtherOwner, ref, "takes back fields: %s", taken)
	}
	return written.Object, err
}

// originalWritesDefaults reports whether an object is an add-on into whose spec its original controller writes.
func (p *planner) originalWritesDefaults(ref object.Ref) bool {
	return slices.ContainsFunc(p.Frontends, func(frontend addon.Frontend) bool {
		api := frontend.API()
		return api.Kind.GroupKind() == ref.GroupKind() && api.Original.WritesDefaults
	})
}

// conflictsOf lists the fields of a conflict, but for Keelson's own and those that stay with their managers.
func conflictsOf(err error, kept apply.KeptFields) string {
	var conflicts []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			path := strings.TrimPrefix(cause.Field, ".")
			if !apply.IsAddedAnnotation(cause.Field) && !slices.ContainsFunc(kept, func(field apply.KeptField) bool { return field.Path == path }) {
				conflicts = append(conflicts, path+" is in "+cause.Message)
			}
		}
	}
	return strings.Join(conflicts, "; ")
}

// judgeRefusal sorts the error of a dry run: one that the apply itself may mend, one that will
// stop it, and one that says nothing about the object, which is returned.
func (p *planner) judgeRefusal(ctx context.Context, w *want, err error) error {
	if err == nil {
		return nil
	}
	ref := w.change.Ref
	message := strings.TrimPrefix(err.Error(), ref.String()+": ")
	_, unreachable := fault.UnreachableWebhook(err)
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	switch {
	case w.leftToRevision(ctx, err):
	case apierrors.IsInvalid(err) && fault.SaysImmutable(message) && w.decided.Policy.Recreate:
		w.shownBy.risk(Immutable, ref, "is deleted and recreated, because %s cannot be changed", invalidFields(err))
	case apierrors.IsInvalid(err) && fault.SaysImmutable(message):
		w.shownBy.failure(Immutable, ref, "apply will fail, because %s cannot be changed", invalidFields(err))
	case !p.Cluster.APIs().Serves(w.desired.GroupVersionKind()), p.revisesCRD(ref):
		w.change.KnownAfterApply = crdChangesFirst
	case unreachable, apierrors.IsNotFound(err), apierrors.IsForbidden(err) && (strings.Contains(message, "not found") || w.by.target != p.Cluster):
		w.change.KnownAfterApply = message
	case fromServer && !apierrors.IsTooManyRequests(err) && !apierrors.IsUnauthorized(err):
		w.shownBy.failure(Refused, ref, "the server refuses it: %s", message)
	default:
		return err
	}
	return nil
}

// leftToRevision reports whether a hook or an earlier object of the same revision may mend a refusal, and says so.
func (w *want) leftToRevision(ctx context.Context, refusal error) bool {
	if w.writer != byAction || !fault.IsStall(refusal) {
		return false
	}
	by, mendable := w.revision.writes.MayMend(ctx, w.applier(), w.manifest(), refusal)
	if mendable {
		w.change.KnownAfterApply = fmt.Sprintf("the server refuses it until %s is applied: %s", by, strings.TrimPrefix(refusal.Error(), w.change.String()+": "))
	}
	return mendable
}

// revisesCRD reports whether the folder has a new revision of what defines the object's kind.
func (p *planner) revisesCRD(ref object.Ref) bool {
	return slices.ContainsFunc(p.Folder.Graph.Providers(graph.KindFact(ref.GroupKind())), func(provider object.Ref) bool {
		return p.byRef[provider] == nil || p.byRef[provider].step != ""
	})
}

func invalidFields(err error) string {
	var fields []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if fault.SaysImmutable(cause.Message) {
				fields = append(fields, cause.Field)
			}
		}
	}
	return strings.Join(slices.Compact(fields), " and ")
}

// setAsideVolatile moves the fields that no two renderings agree on out of the diff.
func (w *want) setAsideVolatile() error {
	if w.writer != byAction {
		return nil
	}
	volatile, err := w.revision.volatile()
	w.change.setAside(volatile[w.change.Ref])
	return err
}

func (c *Change) setAside(volatile []string) {
	c.Fields = slices.DeleteFunc(c.Fields, func(field Field) bool {
		isVolatile := field.Before != nil && slices.Contains(volatile, field.Path)
		if isVolatile {
			c.Regenerated = append(c.Regenerated, field.Path)
		}
		return isVolatile
	})
}

func restarts(ref object.Ref, fields []Field) bool {
	return ref.Group == "apps" && ref.Kind != "ReplicaSet" && slices.ContainsFunc(fields, func(field Field) bool { return within(field.Path, "spec.template") })
}
