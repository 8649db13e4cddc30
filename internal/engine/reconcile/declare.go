package reconcile

import (
	"cmp"
	"fmt"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Declare tells the other add-ons what this one is, wants and has. One that has a kubeconfig shares
// objects with those on the same cluster, and no order but what the user asked for.
func (rc *Context) Declare(facts graph.Facts, d registry.Declaration) {
	d.Settings, d.Consent = rc.settings(), rc.Unit.Consent
	if rc.Unit.Kubeconfig != nil {
		facts = graph.Facts{}
	}
	if rc.APIs != nil { // Until it is connected, its objects are where they were.
		d.Site = rc.site
	}
	// An object that is to be created again once it is gone may want anything then.
	if rc.Deleting() && rc.Registry.Planned != nil {
		d.Built = false
	}
	node := addon.WithFacts(rc.Node, rc.Object, facts)
	node.Ref, node.Addon, node.Stored = rc.Ref, true, rc.Stored != nil
	rc.Inherited = rc.Registry.Declare(rc.ConfineNode(node), rc.confine(d))
	rc.declared = true
	if d.Paused && !rc.Inherited.Suspended {
		rc.Inherited.Suspended, rc.Inherited.Resume = true, d.Resume
	}
}

// DeclareNothing is Declare for an add-on that installs no object.
func (rc *Context) DeclareNothing() { rc.Declare(graph.Facts{}, registry.Declaration{Built: true}) }

// Redeclare keeps what the add-on last said of its content.
func (rc *Context) Redeclare(built bool) {
	previous, node := rc.Registry.Declared(rc.Ref)
	previous.Built = built
	rc.Declare(graph.Facts{Needs: node.Needs, Provides: node.Provides}, previous)
}

func (rc *Context) settings() registry.Settings {
	gate, annotated := rc.Unit.Gate, rc.annotation(keelsonv1.AnnotationSuspend) == "true"
	settings := registry.Settings{
		Inherited: registry.Inherited{
			Suspended: annotated || gate.SuspendsMembers(),
			Deleting:  rc.Deleting(),
			Resume:    cmp.Or(gate.Resume, addon.Suspension{Addon: rc.Ref, Field: addon.FieldSuspend}),
		},
		Paused: gate.Suspended && gate.MembersContinue, Observed: rc.Observing,
		AllowDataLoss: rc.annotation(keelsonv1.AnnotationAllowDataLoss) == "true",
		Cohort:        rc.Unit.Cohort, AppliedBy: rc.annotation(apply.AnnotationOwner),
	}
	if annotated {
		settings.Resume = addon.Suspension{Addon: rc.Ref}
	}
	if set := rc.Unit.Objects(); set != nil && rc.Stored != nil {
		settings.Grace, settings.SkipReadiness = set.Prune.Grace != nil, set.SkipReadiness
		settings.LeaveOut = addon.LeaveOutOf(nil, set.LeaveOut...).And(addon.LeaveOut(rc.annotation(keelsonv1.AnnotationLeaveOut)))
		settings.Retry = fmt.Sprint(rc.Stored.Generation, rc.Stored.Annotations[keelsonv1.AnnotationRetry])
	}
	return settings
}

// annotation falls back to the stored object, since commands annotate that, and a manifest does not undo it.
func (rc *Context) annotation(key string) string {
	for _, o := range []*object.Object{rc.Object, rc.Stored} {
		if o != nil && o.Annotations[key] != "" {
			return o.Annotations[key]
		}
	}
	return ""
}
