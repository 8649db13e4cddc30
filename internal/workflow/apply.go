package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// ApplyRequest is a folder to apply as the AddonSet that its Options name.
type ApplyRequest struct {
	preflight.Options
	Explicit Explicit
	// Rollout, for a fleet's delivery, is the origin to record in place of the paths.
	Rollout string
	// Encrypted objects are stored unchecked, for the cluster to decrypt.
	Encrypted []*object.Object

	// LeaveOut has the kinds to add to the set's, and with a final "-" those to withdraw.
	LeaveOut []string

	SkipReadiness, AllowDataLoss, TakeOwnership bool

	// tolerates, for a rehearsal, reports whether to go on despite errors in the manifests.
	tolerates func(errs manifest.Problems) bool
}

// Apply is a folder that has passed every check, and of which nothing is written yet. keelson apply
// and a fleet's pushes both go through it.
type Apply struct {
	session *Session
	folder  *preflight.Folder
	request addonset.Request
	// removal has the store, and what other sets delete because this one prunes it.
	removal
	sharing sharing

	allowDataLoss, standIns bool
	// planned is set once a plan has been made.
	planned *plan.Plan
	// restored is when the content was last stored again.
	restored time.Time
}

// CheckApply reads the folder and the cluster, and writes nothing.
func (s *Session) CheckApply(ctx context.Context, request ApplyRequest) (*Apply, error) {
	if s.standIns != nil {
		if err := s.expect(ctx, &request.Options); err != nil {
			return nil, err
		}
	}
	return s.checkApply(ctx, request)
}

func (s *Session) checkApply(ctx context.Context, request ApplyRequest) (_ *Apply, err error) {
	if len(request.Only) > 0 {
		if request.Stored, err = s.storedManifests(ctx, request); err != nil {
			return nil, err
		}
	}
	folder, err := s.Check(ctx, request.Options)
	if invalid, ok := errors.AsType[*InvalidError](err); ok && request.tolerates != nil && request.tolerates(invalid.Errors) {
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	a := &Apply{session: s, folder: folder, request: request.forStore(folder)}
	a.allowDataLoss, a.standIns = request.AllowDataLoss, len(request.StandIns) > 0
	if len(a.request.Objects) == 0 && (!request.Prune || slices.Contains(request.Paths, "-")) {
		return nil, errors.New("the manifests hold no objects; to remove all of a set, run keelson delete AddonSet/" + request.Set)
	}
	if a.store, err = addonset.Open(ctx, s.Cluster); err != nil {
		return nil, err
	}
	if err := a.store.Check(a.request); err != nil {
		return nil, err
	}
	identity, stored := identityOf(folder, request.origin(), request.Namespace, request.Explicit), a.store.Get(request.Set)
	a.request.Origin, a.request.DefaultNamespace = identity.record(stored)
	if stored != nil {
		if err := errors.Join(identity.checkOrigin(stored), identity.checkNamespace(stored)); err != nil {
			return nil, err
		}
	}
	if a.request.LeaveOut, err = addon.EditLeaveOut(s.Frontends, a.store.LeaveOut(request.Set), request.LeaveOut); err != nil {
		return nil, err
	}
	if a.sharing, err = a.compareWithOtherSets(ctx, request); err != nil {
		return nil, err
	}
	a.request.Take, a.sets = a.sharing.take, a.pruneStale(a.sharing.stale)
	return a, nil
}

func (r ApplyRequest) origin() origin {
	if r.Rollout != "" {
		return origin{text: r.Rollout}
	}
	from := originOf(r.Paths)
	if r.Bundle != nil && strings.Contains(from.text, r.Bundle.Dir) {
		return origin{text: bundleOrigin}
	}
	return from
}

func (r ApplyRequest) forStore(folder *preflight.Folder) addonset.Request {
	request := addonset.Request{
		Name: r.Set, Origin: r.Rollout, Objects: append(folder.Objects(), r.Encrypted...), FileRecord: folder.FileRecord,
		Prune: r.Prune, SkipReadiness: r.SkipReadiness,
	}
	for _, name := range slices.Sorted(maps.Keys(folder.Content)) {
		request.Content = append(request.Content, folder.Content[name])
	}
	if r.Bundle != nil {
		for _, name := range slices.Sorted(maps.Keys(r.Bundle.Content)) {
			request.Content = append(request.Content, r.Bundle.Content[name])
		}
	}
	return request
}

// Set names the AddonSet.
func (a *Apply) Set() object.Ref { return addonset.Ref(a.request.Name) }

// Picked names the objects that an apply of some add-ons writes. It is nil for a whole folder.
func (a *Apply) Picked() []object.Ref { return a.folder.Picked }

// IsNew reports whether the AddonSet has yet to be created.
func (a *Apply) IsNew() bool { return !a.store.Has(a.request.Name) }

// Plan returns what Run would change.
func (a *Apply) Plan(ctx context.Context) (*plan.Plan, error) { return a.makePlan(ctx, false) }

func (a *Apply) makePlan(ctx context.Context, deletionsOnly bool) (*plan.Plan, error) {
	request, err := a.session.planRequest(ctx, a.folder)
	if err != nil {
		return nil, err
	}
	request.Set, request.Prune, request.AllowDataLoss = a.Set(), a.request.Prune, a.allowDataLoss
	request.Shared, request.Take, request.Removals = a.sharing.shared, a.sharing.take, a.sets
	request.LeaveOut, request.LeftOutBefore = a.request.LeaveOut, a.store.LeaveOut(a.request.Name)
	request.StandIns, request.DeletionsOnly = a.standIns, deletionsOnly
	a.planned, err = plan.Make(ctx, request)
	return a.planned, err
}

// Refusal returns why the folder cannot be applied as asked, or nil. Run begins with it.
func (a *Apply) Refusal(ctx context.Context) error {
	if err := refuse(a.sharing.refusals); err != nil {
		return err
	}
	// An update can lose data too, which only the whole plan shows.
	updates := a.allowDataLoss || a.mayLoseDataByUpdate()
	if a.planned == nil && (updates || a.mayDelete(ctx)) {
		if _, err := a.makePlan(ctx, !updates); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			// What is broken must still be replaceable, and the engine asks the guard in any case.
			a.session.report.Warning("cannot plan the deletions, so no object that holds data will be deleted: " + err.Error())
		}
	}
	if a.planned == nil {
		a.planned = &plan.Plan{}
	}
	return refuse(a.planned.Refusals())
}

func (a *Apply) mayLoseDataByUpdate() bool {
	guarded := func(o *object.Object) bool { return apply.UpdateMayLoseData(o.Ref()) }
	return !a.IsNew() && slices.ContainsFunc(a.request.Objects, guarded) && a.store.Changes(a.request)
}

// mayDelete reports whether a plan could show any deletion to refuse, or an object to hand over.
func (a *Apply) mayDelete(ctx context.Context) bool {
	stored := a.store.Get(a.request.Name)
	if stored == nil {
		return false
	}
	drops := len(object.Without(addonset.Inventory(stored), object.Refs(a.request.Objects))) > 0
	hasSets := slices.ContainsFunc(a.folder.Items, func(item *preflight.Item) bool { return item.Unit.Objects() != nil })
	return drops || (a.store.Changes(a.request) && (hasSets || a.folder.MayReplaceRelease(ctx) || a.folder.ChangesSource(ctx)))
}

// Run stores the folder and works until its set is ready, or watches the operator do so. It returns
// the rows of the set and of the add-ons below it. A refusal comes before the first write.
func (a *Apply) Run(ctx context.Context) ([]engine.Row, error) {
	if err := a.Refusal(ctx); err != nil {
		return nil, err
	}
	if a.allowDataLoss {
		a.request.Consent = a.planned.Consent
	}
	if standIns := a.session.standIns; standIns != nil {
		defer a.session.noteAssumptions()
		if err := standIns.Create(ctx); err != nil {
			return nil, err
		}
	}
	generation, err := a.write(ctx)
	if err != nil {
		return nil, a.finish(ctx, nil, err)
	}
	others, err := a.start(ctx, a.request.Consent)
	if err != nil {
		return nil, a.finish(ctx, nil, err)
	}
	set, decrypted := a.Set(), byRef(a.folder.Decrypted())
	refresh := newRefresh(a.session.Cluster, a.folder)
	tenants, platformReady := tenantsOf(a.folder, a.request.SkipReadiness), false
	var readySince time.Time
	a.session.reportHeirs(a.planned.Heirs)
	confirmedBy, isSettled := set, func(rows []engine.Row) (bool, error) { return settled(rows, set) }
	if picked := a.folder.Picked; picked != nil {
		confirmedBy, isSettled = object.Ref{}, func(rows []engine.Row) (bool, error) { return partSettled(rows, set, picked, a.request.SkipReadiness) }
	}
	rows, err := a.session.pursue(ctx, goal{
		roots: slices.Concat(a.roots(), others, refresh.outside, setsOf(a.planned.Readers)), holder: set,
		heirs: a.planned.Heirs, decrypted: decrypted, confirmedBy: confirmedBy,
		refreshing: refresh.underWay, enough: func() bool { return platformReady },
		reached: func(rows []engine.Row) (bool, error) {
			platformReady = false
			row := find(rows, set)
			if row != nil && row.Object != nil && row.Object.Generation > generation {
				return true, fmt.Errorf("another command has changed AddonSet %s", set.Name)
			}
			if err := a.restoreContent(ctx, within(rows, set)); err != nil {
				return true, err
			}
			// Under an operator, the set's status does not tell of a write that failed here.
			if failed := failedMember(row, func(m addon.Member) bool { return decrypted[m.Ref] != nil && m.Blocked }); failed != nil {
				return true, fmt.Errorf("%s: %s", failed.Ref, failed.Message)
			}
			if done, err := refresh.settled(ctx, rows, isSettled); !done || err != nil {
				return done, err
			}
			if done, err := removed(pending(rows, a.sets, a.planned.Readers)); !done || err != nil {
				return done, err
			}
			if done, err := tenants.platformSettled(rows); !done || err != nil {
				return done, err
			}
			own := within(rows, a.roots()...)
			if err := ignoredByHand(a.folder, tenants.without(own)); err != nil {
				return true, err
			}
			if done, err := withoutDrift(tenants.without(own)); !done || err != nil {
				return done, err
			}
			platformReady, readySince = true, cmp.Or(readySince, time.Now())
			return tenants.atRest(own, time.Since(readySince)), nil
		},
	})
	if err != nil {
		err = errors.Join(err, refresh.unanswered(rows))
	}
	refused := failedMember(find(rows, set), func(m addon.Member) bool { return m.Dropped && m.Blocked })
	if errors.Is(err, errStalled) && refused != nil {
		err = errors.Join(err, a.store.Disarm(ctx, set.Name, nil))
	}
	return within(rows, a.roots()...), a.finish(ctx, rows, err)
}

// restoreContent stores the folder's content again if an add-on misses it, at most once a second.
func (a *Apply) restoreContent(ctx context.Context, rows []engine.Row) error {
	missing := slices.ContainsFunc(rows, func(row engine.Row) bool { return row.Reason == addon.ReasonContentMissing })
	if !missing || time.Since(a.restored) < time.Second {
		return nil
	}
	a.restored = time.Now()
	return a.store.RestoreContent(ctx, a.request.Name)
}

// failedMember returns one of the picked members of a set that has failed for good, or nil. The row may be nil.
func failedMember(row *engine.Row, pick func(addon.Member) bool) *addon.Member {
	if row == nil || row.Set == nil {
		return nil
	}
	for _, m := range row.Set.Members {
		if m.State == addon.Failed && m.Stalled && pick(m) {
			return &m
		}
	}
	return nil
}

// write stores the folder, and returns the generation of its set.
func (a *Apply) write(ctx context.Context) (int64, error) {
	kinds := map[schema.GroupKind]bool{}
	for _, item := range a.folder.Items {
		kinds[item.Object.Ref().GroupKind()] = true
	}
	needed := operator.Needed(a.session.Frontends, slices.Collect(maps.Keys(kinds)))
	if err := operator.Prepare(ctx, a.session.Cluster, needed); err != nil {
		return 0, err
	}
	for _, other := range a.sharing.taken {
		a.session.report.Note(fmt.Sprintf("objects shared with AddonSet %s now belong to %s", other, a.request.Name))
	}
	return a.store.Apply(ctx, a.request)
}
