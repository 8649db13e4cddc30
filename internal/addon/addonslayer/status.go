package addonslayer

import (
	"cmp"
	"fmt"
	"maps"
	"sort"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	releaseResource = "helmreleases.helm.toolkit.fluxcd.io"
	// shownWarnings bounds the warnings that are stored and sent as events.
	shownWarnings = 10
)

// report is one outcome on its way into the status.
type report struct {
	*memo
	layer          *kraan.AddonsLayer
	outcome        addon.Outcome
	now            time.Time
	previous, next record
	// restarted is set when the state's clock starts again although the state may be the same.
	restarted bool
}

// Report implements addon.Frontend.
func (f *Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	layer, err := decode(o)
	if layer == nil {
		return addon.Report{}, err
	}
	r := &report{memo: &memo{}, layer: layer, outcome: outcome, now: time.Now()}
	built, isBuilt := unit.Memo.(*memo)
	if isBuilt {
		r.memo = built
	}
	r.previous, _ = readRecord(layer) // Build has failed for a record that cannot be read.
	r.next = record{Inventory: r.previous.Inventory, Applied: r.previous.Applied}
	v := r.judge()

	result := addon.Report{FinalEvents: finalEvents(layer)}
	if v != nil {
		result.Status, result.Events = r.status(v)
		result.Events = append(result.Events, r.warningEvents(v)...)
	}
	if isBuilt && outcome.Set != nil {
		result.Annotations = r.annotations(v)
	}
	return result, nil
}

func (r *report) annotations(v *verdict) map[string]string {
	set := r.outcome.Set
	r.next.Inventory, r.next.Applied = inventoryOf(set.Inventory), set.Applied
	if v == nil {
		r.next.Attempt = r.previous.Attempt
	} else if v.state == kraan.FailedCondition && r.outcome.Stalled && r.revision != "" {
		r.next.Stalled = keyOf(r.layer, r.revision)
	}
	annotations := maps.Clone(r.settings)
	annotations[annotationRecord] = r.next.String()
	if r.outcome.State != addon.Applying { // That outcome is sent ahead, and has no warnings.
		annotations[kraan.AnnotationWarnings] = strings.Join(r.warnings(), "\n")
	}
	return annotations
}

func (r *report) warnings() []string {
	return r.outcome.Warnings[:min(len(r.outcome.Warnings), shownWarnings)]
}

// warningEvents repeats the warnings with each revision and generation that is deployed.
func (r *report) warningEvents(v *verdict) (events []addon.Event) {
	stored := r.layer.Status
	if v.state != kraan.DeployedCondition || (stored.DeployedRevision == r.revision && stored.ObservedGeneration == r.layer.Generation) {
		return nil
	}
	for _, warning := range r.warnings() {
		events = append(events, addon.Event{Warning: true, Reason: "Warning", Message: warning})
	}
	return events
}

// status has one condition, whose time moves when anything in it does. As in kraan, each move is a
// normal event, that to Failed too.
func (r *report) status(v *verdict) (kraan.AddonsLayerStatus, []addon.Event) {
	layer, status := r.layer, r.layer.Status
	status.State, status.Version, status.ObservedGeneration = v.state, layer.Spec.Version, layer.Generation
	if v.state == kraan.DeployedCondition {
		status.DeployedRevision = r.revision
	}
	if set := r.outcome.Set; set != nil && r.revision != "" && r.outcome.State != addon.Applying {
		status.Resources = r.resources(set.Members)
	}
	condition := metav1.Condition{
		Type: v.state, Status: metav1.ConditionTrue, Reason: v.state, Message: v.message,
		ObservedGeneration: layer.Generation, LastTransitionTime: metav1.NewTime(r.now),
	}
	if len(status.Conditions) == 1 {
		stored := status.Conditions[0]
		stored.LastTransitionTime = condition.LastTransitionTime
		if stored == condition {
			if r.restarted {
				status.Conditions = []metav1.Condition{condition}
			}
			return status, nil
		}
	}
	status.Conditions = []metav1.Condition{condition}
	events := []addon.Event{{Reason: v.state, Message: v.message}}
	if v.state == kraan.HoldCondition && layer.Status.State != v.state && len(status.Resources) > 0 {
		events = append(events, addon.Event{Reason: "Suspended", Message: fmt.Sprintf("Suspended %d HelmReleases while the layer is on hold", len(status.Resources))})
	}
	return status, events
}

// resources lists the releases. One without a time of its own keeps the time at which it was first listed so.
func (r *report) resources(members []addon.Member) []kraan.Resource {
	stored := map[kraan.Resource]metav1.Time{}
	for _, resource := range r.layer.Status.Resources {
		since := resource.LastTransitionTime
		resource.LastTransitionTime = metav1.Time{}
		stored[resource] = since
	}
	var resources kraan.Resources
	for _, m := range members {
		if !isRelease(m.Ref) {
			continue
		}
		resource := resourceOf(m)
		resource.LastTransitionTime = cmp.Or(resource.LastTransitionTime, stored[resource], metav1.NewTime(r.now))
		resources = append(resources, resource)
	}
	sort.Sort(resources)
	return resources
}

// resourceOf reads a release's Ready condition, unless that is about an earlier generation.
func resourceOf(m addon.Member) kraan.Resource {
	resource := kraan.Resource{Namespace: m.Ref.Namespace, Name: m.Ref.Name, Kind: releaseResource, Status: kraan.NotDeployed}
	var release struct {
		Status struct {
			ObservedGeneration int64              `json:"observedGeneration"`
			Conditions         []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if m.Live == nil || m.Live.Decode(&release) != nil {
		return resource
	}
	ready := meta.FindStatusCondition(release.Status.Conditions, fluxmeta.ReadyCondition)
	// Suspending a release makes a generation that nobody reports on.
	if ready == nil || (cmp.Or(ready.ObservedGeneration, release.Status.ObservedGeneration, m.Live.Generation) != m.Live.Generation && !isSuspended(m.Live)) {
		return resource
	}
	resource.Status, resource.LastTransitionTime = ready.Reason, ready.LastTransitionTime
	if ready.Status == metav1.ConditionTrue {
		resource.Status = kraan.Deployed
	}
	return resource
}

func releasesOf(status kraan.AddonsLayerStatus) []object.Ref {
	var refs []object.Ref
	for _, resource := range status.Resources {
		refs = append(refs, object.NewRef(fluxapi.HelmRelease.GroupKind(), resource.Namespace, resource.Name))
	}
	return refs
}

// finalEvents are kraan's for a layer that has been removed.
func finalEvents(layer *kraan.AddonsLayer) []addon.Event {
	if layer.DeletionTimestamp == nil || orphans(layer) {
		return nil
	}
	return []addon.Event{{
		Reason:  cmp.Or(layer.Status.State, kraan.DeletedCondition),
		Message: "AddonsLayer deleted, HelmReleases owned by this layer will be deleted",
	}}
}
