package plan

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// gatherReleases works out what each Helm release of the folder wants and holds.
func (p *planner) gatherReleases(ctx context.Context) error {
	return each(p.addons, func(a *entry) error { return p.gatherRelease(ctx, a) })
}

func (p *planner) readRelease(ctx context.Context, a *entry) (*release.Record, error) {
	record, err := new(release.Reader).Read(ctx, p.view, a.unit().Release().Identity)
	a.holds = record.Holds()
	p.traceStored(ctx, a, record)
	return record, err
}

func (p *planner) gatherRelease(ctx context.Context, a *entry) error {
	content, rendering := a.unit().Release(), a.item.Rendering
	if content == nil || a.unit().Kubeconfig != nil {
		return nil
	}
	record, err := p.readRelease(ctx, a)
	if err != nil {
		return err
	}
	switch {
	case a.KnownAfterApply != "":
	case a.idle() != "":
	case record.Answers(content.Spec, p.Folder.APIs()):
		p.rest(a, record)
	case rendering == nil:
		a.KnownAfterApply = "its chart has not been fetched"
	case rendering.Err != nil:
		a.KnownAfterApply = "its chart does not render yet: " + rendering.Err.Error()
	default:
		return p.revise(ctx, a, record, rendering)
	}
	return nil
}

// rest plans a release that gets no new revision. Its drift may still be repaired.
func (p *planner) rest(a *entry, record *release.Record) {
	for _, o := range record.Objects {
		a.wants = append(a.wants, &want{by: a, shownBy: a, desired: o, writer: byRepair})
	}
}

// revise plans a release that does not answer its request.
func (p *planner) revise(ctx context.Context, a *entry, record *release.Record, rendering *release.Rendering) (err error) {
	spec, chart := a.unit().Release().Spec, rendering.Chart
	var tally release.FailureCount
	target := release.Target{APIs: p.Folder.APIs(), Cluster: a.target}
	if record != nil {
		tally = record.Note.Count
		if pinned := record.Pin(spec); (pinned != "" && pinned != chart.Version) || record.Outdates(spec, chart) {
			if kept, err := record.Fetch(ctx, spec); err == nil {
				chart = kept
			} else if pinned == "" {
				a.step, a.KnownAfterApply = Upgrade, "the installed version of its chart cannot be fetched: "+err.Error()
				return nil
			}
		}
	}
	if !record.Uninstalled() && record.EverDeployed {
		target.Upgrades = record.Number
		if rendering, err = p.Helm.Render(ctx, spec, chart, target); err != nil {
			return err
		} else if rendering.Err != nil {
			a.risk(Refused, a.Ref, "the chart does not render as an upgrade: %v", rendering.Err)
			a.step, a.KnownAfterApply = Upgrade, "its chart does not render"
			return nil //nolint:nilerr // It has become a risk in the plan.
		}
	}
	state := release.Classify(record, spec, rendering, time.Now())
	switch release.Next(state, record, spec, spec.CountFailures(a.unit().Release().Failures, tally)) {
	case release.Adopt:
		p.rest(a, record)
		if record.Inherited {
			a.step, a.Detail = Adopt, fmt.Sprintf("revision %d of %s %s, with no new revision", record.Number, record.ChartName, record.ChartVersion)
		}
		return nil
	case release.GiveUp:
		a.KnownAfterApply = "its last attempt failed, and no other is made until: keelson retry " + a.Name
		return nil
	case release.Await:
		a.note("another program has the release %s, and apply will wait for it", record.Status)
	}

	options, event := spec.Install, "install"
	a.step, a.Detail = Create, chart.Name+" "+chart.Version
	revision := &revision{kind: changeset.Install, record: record, volatile: func() (map[object.Ref][]string, error) { return nil, nil }}
	if target.Upgrades > 0 {
		options, event, a.step, revision.kind = spec.Upgrade, "upgrade", Upgrade, changeset.Upgrade
		if record.ChartVersion != chart.Version {
			a.Detail = fmt.Sprintf("%s %s to %s", chart.Name, record.ChartVersion, chart.Version)
		}
		revision.volatile = sync.OnceValues(func() (map[object.Ref][]string, error) {
			again, err := p.Helm.Render(ctx, spec, chart, target)
			if err != nil {
				return nil, err
			}
			return differences(rendering.Objects, again.Objects), nil
		})
		if err := p.compareValues(ctx, a, record); err != nil {
			return err
		}
	}
	revision.options = options
	a.secrets.next = func() (*release.Secrets, error) { return rendering.Secrets(ctx), nil }
	p.wantRevision(a, rendering, revision, event)
	return nil
}

// revision is what the objects of one Helm action have in common.
type revision struct {
	record  *release.Record
	kind    changeset.Revision
	options release.Options
	// volatile returns the fields that differ between two renderings of the same input.
	volatile func() (map[object.Ref][]string, error)
}

func (p *planner) wantRevision(a *entry, rendering *release.Rendering, r *revision, event string) {
	add := func(o *object.Object, by writer) *want {
		a.wants = append(a.wants, &want{by: a, shownBy: a, desired: o, writer: by, revision: r})
		return a.wants[len(a.wants)-1]
	}
	if spec := a.unit().Release(); spec.CreateNamespace {
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(object.Namespace.WithVersion("v1"))
		namespace.SetName(spec.Namespace)
		add(object.FromUnstructured(namespace), asNamespace)
	}
	for _, crd := range rendering.CRDs {
		add(crd, asCRD)
	}
	previous := map[object.Ref]*object.Object{}
	if r.record.Deployed() {
		for _, o := range r.record.Objects {
			previous[o.Ref()] = o
		}
	}
	for _, o := range rendering.Objects {
		add(o, byAction).previous = previous[o.Ref()]
	}
	for _, o := range rendering.Hooks {
		if strings.Contains(o.Annotations["helm.sh/hook"], "-"+event) && !r.options.DisableHooks {
			add(o, asHook)
		}
	}
}

func differences(a, b []*object.Object) map[object.Ref][]string {
	others := map[object.Ref]*object.Object{}
	for _, o := range b {
		others[o.Ref()] = o
	}
	paths := map[object.Ref][]string{}
	for _, o := range a {
		if other := others[o.Ref()]; other != nil {
			paths[o.Ref()] = pathsOf(diffObjects(o.ToUnstructured(), other.ToUnstructured()))
		}
	}
	return paths
}

// compareValues names the values that change.
func (p *planner) compareValues(ctx context.Context, a *entry, record *release.Record) error {
	spec := a.unit().Release()
	old, err := record.StoredValues(ctx, p.Cluster, spec.Identity)
	if err != nil {
		return err
	}
	for _, key := range changedKeys(old, spec.Values) {
		a.Values = append(a.Values, fault.Redact(key, secret.MarkedTexts(a.item.Object)))
	}
	return nil
}

// bringsPrerequisite reports whether the folder, and not yet the cluster, has the namespace or the kind of an object.
func (p *planner) bringsPrerequisite(ctx context.Context, o *object.Object) (bool, error) {
	if !p.Cluster.APIs().Serves(o.GroupVersionKind()) {
		return true, nil
	}
	if o.Namespace == "" || len(p.Folder.Graph.Providers(graph.NamespaceFact(o.Namespace))) == 0 {
		return false, nil
	}
	namespace, err := p.view.Find(ctx, cluster.Query{Kind: object.Namespace, MetadataOnly: true}, object.NewRef(object.Namespace, "", o.Namespace))
	return namespace == nil, err
}
