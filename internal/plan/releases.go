package plan

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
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

// readReleases returns the facts about an add-on's releases, without a rendering.
func (p *planner) readReleases(ctx context.Context, a *entry) (release.Facts, error) {
	content := a.unit().Release()
	content.RollbackTo = a.rollbackTo
	spec := *content.Spec
	var annotations map[string]string
	if a.stored != nil {
		annotations = a.stored.Object.Annotations
		if stored := a.stored.Unit.Release(); stored != nil {
			spec.Recorded = stored.Recorded // A manifest has no status.
		}
	}
	found, err := new(release.Reader).Find(ctx, p.view, a.Ref, annotations, &spec)
	facts := release.Facts{
		Spec: content.Spec, Releases: found, Count: spec.CountFailures(content.Failures, found.Current.Record.FailureCount()),
		Removing: a.item == nil, Now: time.Now(),
		WantedBy: func(ref object.Ref) (object.Ref, bool) {
			for _, other := range p.addons {
				if theirs := other.unit().Release(); other != a && other.item != nil && theirs != nil && theirs.Ref() == ref {
					return other.Ref, true
				}
			}
			return object.Ref{}, false
		},
	}
	a.record = found.Current.Record
	found.Replaced = facts.Replacing()
	a.holds, a.former = found.Holds(), found.FormerOwners()
	p.traceStored(ctx, a, found)
	return facts, err
}

func (p *planner) gatherRelease(ctx context.Context, a *entry) error {
	content, rendering := a.unit().Release(), a.item.Rendering
	if content == nil || a.unit().Kubeconfig != nil {
		return nil
	}
	facts, err := p.readReleases(ctx, a)
	if err != nil {
		return err
	}
	switch {
	case a.rollbackTo > 0:
		return p.planRollback(ctx, a, facts)
	case a.KnownAfterApply != "":
	case a.idle() != "":
	case facts.Current.Record.Answers(content.Spec, p.Folder.APIs()):
		return p.showSteps(ctx, a, facts)
	case rendering == nil:
		a.KnownAfterApply = "its chart has not been fetched"
	case rendering.Err != nil:
		a.KnownAfterApply = "its chart does not render yet: " + rendering.Err.Error()
	default:
		if facts.Rendering, err = p.renderNext(ctx, a, facts.Current.Record); facts.Rendering == nil {
			return err
		}
		return p.showSteps(ctx, a, facts)
	}
	return nil
}

// renderNext renders the chart as the next revision would. It returns nil if that cannot be done.
func (p *planner) renderNext(ctx context.Context, a *entry, record *release.Record) (*release.Rendering, error) {
	spec, rendering := a.unit().Release().Spec, a.item.Rendering
	if record.Uninstalled() || !record.EverDeployed {
		return rendering, nil
	}
	chart := rendering.Chart
	if pinned := record.Pin(spec); (pinned != "" && pinned != chart.Version) || record.Outdates(spec, chart) {
		if kept, err := record.Fetch(ctx, spec); err == nil {
			chart = kept
		} else if pinned == "" {
			a.step, a.KnownAfterApply = Upgrade, "the installed version of its chart cannot be fetched: "+err.Error()
			return nil, nil
		}
	}
	if chart == rendering.Chart && rendering.Valid(spec, record, p.Folder.APIs()) {
		return rendering, nil
	}
	rendering, err := p.Helm.Render(ctx, spec, chart, record, p.targetOf(a))
	if err == nil && rendering.Err != nil {
		a.failure(Refused, a.Ref, "the chart does not render as an upgrade: %v", rendering.Err)
		a.step, a.KnownAfterApply = Upgrade, "its chart does not render"
		return nil, nil //nolint:nilerr // It has become a risk in the plan.
	} else if err != nil {
		return nil, err
	}
	return rendering, nil
}

func (p *planner) targetOf(a *entry) release.Target {
	return release.Target{APIs: p.Folder.APIs(), Cluster: a.target}
}

// showSteps plans what release.Decide says of an add-on that stays.
func (p *planner) showSteps(ctx context.Context, a *entry, facts release.Facts) (err error) {
	record, rolledBack := facts.Current.Record, false
	for _, d := range release.Decide(facts) {
		switch d.Step {
		case release.Await:
			a.note("%s, and apply will wait for it", d.Reason)
		case release.Refuse:
			a.failure(OtherOwner, d.Release.Ref(), "%s, so apply will fail; %s",
				strings.TrimPrefix(d.Reason, d.Release.Ref().String()+" "), a.unit().Advice[release.ReasonOtherRelease])
			a.KnownAfterApply = "the name of its release is in use"
		case release.NoAction, release.RunTests, release.Adopt:
			p.wantAsDeployed(a, record)
			if record.CarriesValuesOver(facts.Spec) {
				a.failure(Unapplied, d.Release.Ref(), "keeps values from before it was adopted, so apply will fail; %s", a.unit().Advice[addon.ReasonCarriedValues])
			}
			if d.Step == release.Adopt && record.Inherited {
				a.step, a.Detail = Adopt, fmt.Sprintf("revision %d of %s %s, with no new revision", record.Number, record.ChartName, record.ChartVersion)
			}
		case release.Rollback:
			rolledBack = true
			a.note("%s is rolled back to revision %d, because %s", d.Release, record.RollbackTarget, d.Reason)
		case release.Uninstall:
			a.uninstall(d)
		case release.Reinstall:
			a.uninstall(d)
			err = p.wantNext(ctx, a, facts, release.Install)
		case release.Install, release.Upgrade:
			err = p.wantNext(ctx, a, facts, d.Step)
		case release.GiveUp:
			err = p.showLastRemedy(ctx, a, facts, rolledBack)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *entry) uninstall(d release.Decision) {
	a.Uninstalls = append(a.Uninstalls, d.Release.Ref())
	a.note("%s is uninstalled, because %s", d.Release, d.Reason)
	if !d.Replaced {
		a.reinstalled = d.Deletes
	}
}

// showLastRemedy plans a release that gets no further attempt.
func (p *planner) showLastRemedy(ctx context.Context, a *entry, facts release.Facts, rolledBack bool) error {
	record, why := facts.Current.Record, "its last attempt failed, and no other is made until: keelson retry "+a.Name
	if !rolledBack && len(a.Uninstalls) == 0 {
		a.KnownAfterApply = why
		return nil
	}
	a.note("%s", why)
	a.holds = object.Without(record.Holds(), record.Note.Adopted)
	if !rolledBack {
		return nil
	}
	restored, err := record.RollbackObjects(ctx, p.Cluster, facts.Spec.Identity)
	a.step, a.Detail = Upgrade, fmt.Sprintf("back to revision %d", record.RollbackTarget)
	rollback := &revision{kind: changeset.Upgrade, record: record, options: facts.Spec.Rollback, volatile: nothingVolatile}
	for _, o := range restored {
		a.wants = append(a.wants, &want{by: a, shownBy: a, desired: o, writer: byAction, revision: rollback})
	}
	return err
}

// wantAsDeployed plans a release that gets no new revision. Its drift may still be repaired.
func (p *planner) wantAsDeployed(a *entry, record *release.Record) {
	a.holds, a.owner.HookRuns = object.Union(a.holds, record.Holds()), record.HookRuns()
	for _, o := range record.Objects {
		a.wants = append(a.wants, &want{by: a, shownBy: a, desired: o, writer: byRepair})
	}
}

func nothingVolatile() (map[object.Ref][]string, error) { return nil, nil }

// wantNext plans an install or an upgrade.
func (p *planner) wantNext(ctx context.Context, a *entry, facts release.Facts, step release.Step) error {
	spec, record, rendering := facts.Spec, facts.Current.Record, facts.Rendering
	if rendering == nil { // A revision that failed its tests is tried again.
		rendering = a.item.Rendering
	}
	if step == release.Install && rendering != nil && !rendering.Valid(spec, nil, p.Folder.APIs()) { // A remedy uninstalls the release first.
		var err error
		if rendering, err = p.Helm.Render(ctx, spec, rendering.Chart, nil, p.targetOf(a)); err != nil {
			return err
		}
	}
	if rendering == nil || rendering.Err != nil {
		a.KnownAfterApply = "its chart has not been rendered"
		return nil //nolint:nilerr // It has become part of the plan.
	}
	chart, event := rendering.Chart, "install"
	a.step, a.Detail, a.holds = Create, chart.Name+" "+chart.Version, object.Union(a.holds, record.Holds())
	next := &revision{kind: changeset.Install, record: record, options: spec.Install, volatile: nothingVolatile}
	if step == release.Upgrade {
		next.kind, next.options, event, a.step = changeset.Upgrade, spec.Upgrade, "upgrade", Upgrade
		if record.ChartVersion != chart.Version {
			a.Detail = fmt.Sprintf("%s %s to %s", chart.Name, record.ChartVersion, chart.Version)
		}
		next.volatile = sync.OnceValues(func() (map[object.Ref][]string, error) {
			again, err := p.Helm.RenderAgain(ctx, rendering)
			if err != nil {
				return nil, err
			}
			return differences(rendering.Objects, again.Objects), nil
		})
		var err error
		if next.baseline, err = record.Baseline(ctx, p.Cluster, spec.Identity, rendering); err != nil {
			return err
		}
		if err := p.compareValues(ctx, a, record); err != nil {
			return err
		}
	}
	a.owner.HookRuns = record.HookRuns()
	a.secrets.next = func() (*release.Secrets, error) { return rendering.Secrets(ctx), nil }
	next.folder = release.NewCRDFolder(ctx, a.target, spec, next.options.CRDs, record)
	p.wantRevision(a, rendering, next, event)
	return nil
}

// showRemoval plans what release.Decide says of an add-on that is removed.
func (p *planner) showRemoval(ctx context.Context, a *entry) error {
	facts, err := p.readReleases(ctx, a)
	if err != nil {
		return err
	}
	a.holds = nil
	for _, d := range release.Decide(facts) {
		switch d.Step {
		case release.Uninstall:
			a.holds, a.uninstalls = object.Union(a.holds, d.Deletes), append(a.uninstalls, d.Release.Ref())
		case release.Leave, release.Await:
			a.note("%s", d.Reason)
		}
	}
	return nil
}

// revision is what the objects of one Helm action have in common.
type revision struct {
	record   *release.Record
	kind     changeset.Revision
	options  release.Options
	folder   release.CRDFolder
	baseline release.Baseline
	writes   release.Writes
	// volatile returns the fields that differ between two renderings of the same input.
	volatile func() (map[object.Ref][]string, error)
}

// clientSide reports whether the result is that of Helm's patches. So it is when a release goes server-side, too.
func (r *revision) clientSide() bool {
	return r.options.Method == release.ClientSide || (r.kind == changeset.Upgrade && !r.record.ServerSide)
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
	r.writes = release.Writes{Objects: rendering.Objects, Previous: r.baseline.Of}
	if !r.options.DisableHooks {
		r.writes.Hooks = rendering.HooksOf("pre-" + event)
	}
	for _, o := range rendering.Objects {
		add(o, byAction).previous = r.baseline.Of(o.Ref())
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
