package workflow

import (
	"context"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// refresh brings the cluster to the revisions that a command has checked. An operator asks its servers
// only at each interval, so it may be ready, or stalled, on older ones.
//
// An add-on that reports another revision is asked to reconcile, once. What it then fetches is no
// older than what the command saw.
type refresh struct {
	// sources are the manifests of the folder's sources that follow a server.
	sources []*object.Object
	checked []*checkedRevision
	// outside lists the sources that the folder uses and does not define.
	outside []object.Ref
	request func(context.Context, object.Ref) error
}

// checkedRevision is the revision from which the command built one add-on.
type checkedRevision struct {
	flux.Revision
	manifest *object.Object
	// ofTenant is set if the command does not fail for it.
	ofTenant bool
	// askedAt is the resource version that the object had before it was asked to reconcile, or "".
	askedAt string
}

// refreshStage orders the requests, so that each is answered from fresh inputs.
type refreshStage int

const (
	// stageSources is for the sources that poll a server, and stageRanges for whatever else does.
	stageSources refreshStage = iota
	stageRanges
	// stageReaders is for add-ons that follow their source unasked. They are asked only if the command
	// would otherwise end on a status from before that.
	stageReaders
)

func newRefresh(c *cluster.Cluster, folder *preflight.Folder) *refresh {
	r := &refresh{request: func(ctx context.Context, ref object.Ref) error { return flux.RequestReconcile(ctx, c, ref) }}
	outside := folder.Outside()
	for _, item := range slices.Concat(folder.Items, outside) {
		follower, follows := item.Frontend.(flux.Follower)
		if !follows || item.Unit == nil || item.Unbuilt() != nil {
			continue
		}
		if revision := follower.RevisionOf(item.Unit); revision.Name != "" {
			r.checked = append(r.checked, &checkedRevision{Revision: revision, manifest: item.Object, ofTenant: item.OfTenant()})
		}
	}
	for _, item := range folder.Items {
		if kind, _ := flux.SourceKindOf(item.Object.Ref().GroupKind()); kind.Remote && !item.OfTenant() {
			r.sources = append(r.sources, item.Object)
		}
	}
	for _, item := range outside {
		r.outside = append(r.outside, item.Object.Ref())
	}
	return r
}

func (c *checkedRevision) stage() refreshStage {
	kind, _ := flux.SourceKindOf(c.manifest.Ref().GroupKind())
	switch {
	case !c.Polled:
		return stageReaders
	case kind.Remote:
		return stageSources
	}
	return stageRanges
}

// lagging is an add-on whose status does not show the checked revision.
type lagging struct {
	*checkedRevision
	row      *engine.Row
	reported flux.Reported
}

// findLagging leaves out the add-ons for which the checked revision does not hold: those that are
// suspended, and those whose stored spec is not the checked one.
func (r *refresh) findLagging(rows []engine.Row) (all []lagging) {
	byRef := make(map[object.Ref]*engine.Row, len(rows))
	for i := range rows {
		byRef[rows[i].Ref] = &rows[i]
	}
	for _, c := range r.checked {
		row := byRef[c.manifest.Ref()]
		if row == nil || row.Object == nil || row.State == addon.Suspended || row.State == addon.Ignored || row.Reason == addon.ReasonUnwritten {
			continue
		}
		reported := flux.ReportedBy(row.Object)
		// The command has reached the server, so a source that failed at the same revision is worth another try.
		behind := !reported.Is(c.Revision) || (c.stage() == stageSources && !row.Ready)
		if behind && !reported.Suspended && hasSpec(row.Object, c.manifest) {
			all = append(all, lagging{c, row, reported})
		}
	}
	return all
}

func hasSpec(stored, manifest *object.Object) bool {
	wanted := &unstructured.Unstructured{Object: map[string]any{"spec": manifest.ToUnstructured().Object["spec"]}}
	return !apply.Differs(wanted, stored)
}

func (l lagging) awaitsAnswer() bool {
	return l.askedAt != "" && (l.row.Object.ResourceVersion == l.askedAt || !l.reported.Handled)
}

// needsRequest is false for an add-on that will get to the revision unasked, or that cannot act on it.
func (l lagging) needsRequest(ending bool) bool {
	switch {
	case l.askedAt != "":
		return false
	case l.stage() == stageReaders:
		return ending && (l.row.Ready || l.row.State == addon.Failed)
	}
	// A new spec is fetched for anyway.
	return l.reported.Current && (l.reported.Name() != "" || l.row.State == addon.Failed || l.stage() == stageSources)
}

// settled answers as isSettled does, but it first has the checked revisions fetched.
func (r *refresh) settled(ctx context.Context, rows []engine.Row, isSettled func([]engine.Row) (bool, error)) (bool, error) {
	ending, failure := isSettled(rows)
	all := r.findLagging(rows)
	for stage := stageSources; stage <= stageReaders; stage++ {
		waiting := false
		for _, l := range all {
			if l.stage() == stage && l.needsRequest(ending) {
				l.askedAt = l.row.Object.ResourceVersion
				if err := r.request(ctx, l.row.Ref); err != nil {
					return true, fmt.Errorf("ask for revision %s: %w", l.Name, err)
				}
			}
			waiting = waiting || (l.stage() == stage && l.awaitsAnswer())
		}
		if waiting {
			return false, nil
		}
	}
	if !ending || failure != nil {
		return ending, failure
	}
	for _, l := range all {
		if err := l.shortfall(); err != nil {
			return true, err
		}
	}
	return true, r.suspendedBehind(rows)
}

// underWay reports whether a source is sure to move to another revision.
func (r *refresh) underWay(rows []engine.Row) bool {
	return slices.ContainsFunc(r.findLagging(rows), func(l lagging) bool {
		return l.stage() == stageSources && (l.askedAt == "" || l.awaitsAnswer())
	})
}

// suspendedBehind returns an error for a source of the folder that is suspended at another revision than its manifest names.
func (r *refresh) suspendedBehind(rows []engine.Row) error {
	for _, source := range r.sources {
		row := find(rows, source.Ref())
		if row == nil || row.Object == nil || row.Object.Annotations[keelsonv1.AnnotationContent] != "" {
			continue
		}
		if reported := flux.ReportedBy(row.Object); reported.Suspended && !reported.Fits(source) {
			return fmt.Errorf("%s is suspended at %s, and has a change of its ref waiting; to continue, %s",
				row.Ref, reported.Name(), addon.Suspension{Addon: row.Ref, Field: addon.FieldSuspend})
		}
	}
	return nil
}

// shortfall returns an error if the add-on has answered, and is still at an older revision. A source
// keeps its last artifact, and a range its last version, while the server cannot be reached.
func (l lagging) shortfall() error {
	if l.askedAt == "" || l.ofTenant || l.reported.Is(l.Revision) {
		return nil
	}
	if !l.row.Ready {
		return fmt.Errorf("%s has not fetched %s: %s", l.row.Ref, l.Name, l.row.Message)
	}
	have, haveErr := semver.NewVersion(l.reported.Name())
	want, wantErr := semver.NewVersion(l.Name)
	if l.Polled && haveErr == nil && wantErr == nil && have.LessThan(want) {
		return fmt.Errorf("%s stays at version %s, because the operator does not find %s; check that it can reach the chart's repository", l.row.Ref, have.Original(), l.Name)
	}
	return nil
}

// unanswered names an add-on that was asked to reconcile and has not done so, or returns nil.
func (r *refresh) unanswered(rows []engine.Row) error {
	for _, l := range r.findLagging(rows) {
		if l.awaitsAnswer() {
			return fmt.Errorf("%s was asked to fetch %s, and has not answered", l.row.Ref, l.Name)
		}
	}
	return nil
}
