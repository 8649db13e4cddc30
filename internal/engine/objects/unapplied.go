package objects

import (
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// noteUnapplied looks at what the set passes over. A set is not ready while that leaves a manifest unapplied. Its own
// API may still call it ready, since its original would.
func (x *executor) noteUnapplied() {
	rc, out := x.rc, &x.rc.Out
	if rc.Deleting() {
		return
	}
	var waiting *member
	for _, m := range x.members {
		switch advice := m.change.Policy.UpdateAdvice(); {
		case m.gone() && !rc.Writing():
			_, _ = x.inspector.Repair(rc, x.set.Owner, m.desired, nil) // It is gone, which is only noted here.
		case m.err != nil || m.Live == nil || m.due || m.shared() || m.createOnly() || m.leftToPeer():
		case m.encrypted():
			x.noteEdit(m)
		case advice != "" && apply.ManifestChanged(m.desired, m.Live) && m.change.Policy.Ignore:
			waiting = m
		case advice != "" && apply.ManifestChanged(m.desired, m.Live):
			// Its health still decides whether the set is ready. The set may be the pod network, for which all else waits.
			note := fmt.Sprintf("%s has a change waiting; %s", m.Ref, advice)
			out.Differences = append(out.Differences, addon.Difference{Ref: m.Ref, Note: note, Manifest: m.desired, Live: m.Live})
		case advice != "":
			desired, owner := x.asApplied(m)
			x.inspector.Show(rc, owner, desired, m.Live, advice)
		}
	}
	refused := slices.DeleteFunc(slices.Clone(x.leftOut), rc.Inherited.LeaveOut.Accepts)
	if len(refused) > 0 {
		out.Set.LeftOut = fmt.Sprintf("%s is left out, since the cluster has no CRD for it; %s", object.Abridge(object.Refs(refused)), addon.LeaveOutAdvice(refused...))
	}
	switch {
	case !out.Ready && !out.Set.Unawaited:
		return
	case len(refused) > 0 && rc.AwaitDeclarations() != nil: // A set above may have accepted the kind, and not said so yet.
		out.Status = addon.Status{State: addon.Checking}
		return
	case len(refused) > 0:
		out.Cause = fault.Cause{Type: fault.MissingCRD, Detail: refused[0].Ref().GroupKind().String()}
		out.Message = out.Set.LeftOut
	case waiting != nil:
		out.Cause = fault.Cause{Type: fault.Unmanaged, Object: waiting.Ref}
		out.Message = fmt.Sprintf("%s has a change waiting; %s", waiting.Ref, waiting.change.Policy.UpdateAdvice())
	default:
		return
	}
	out.State, out.Ready, out.Applied, out.Stalled = addon.Waiting, false, false, true
	out.WaitsFor = object.Ref{}
}

// noteEdit tells of an edit to a member that is encrypted in the manifests. It needs no key.
func (x *executor) noteEdit(m *member) {
	rc, owner := x.rc, x.set.Owner
	if m.edit.compared != m.Live.ResourceVersion {
		m.edit = edit{compared: m.Live.ResourceVersion}
		// The watch has no managedFields, so it can only clear an object.
		if owner.Edited(m.Live.ToUnstructured()) {
			live, err := rc.Target.Fetch(rc.Ctx, m.Ref, m.desired.Version())
			if err != nil {
				m.edit.compared = ""
			} else if live != nil {
				m.edit.found, m.edit.controller = owner.Edited(live), owner.DataController(live)
			}
		}
	}
	if !m.edit.found {
		return
	}
	d := addon.Difference{Ref: m.Ref, Manifest: m.desired, Live: m.Live}
	d.Note = fmt.Sprintf("%s has drifted, and is encrypted in the manifests; run keelson apply, which has the key, to restore it", m.Ref)
	if m.edit.controller != "" {
		d.Remedy, d.Note = addon.KeptByController, fmt.Sprintf("%s has drifted: it keeps data that %s changed", m.Ref, m.edit.controller)
	}
	rc.Out.Differences, rc.Out.Warnings = append(rc.Out.Differences, d), append(rc.Out.Warnings, d.Note)
}

// edit is what noteEdit has found at one resource version.
type edit struct {
	compared string
	found    bool
	// controller is set if the edit is a controller's, and so stays.
	controller string
}
