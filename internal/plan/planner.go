package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
)

// parallelRequests bounds the add-ons, and later the objects, that are looked at together.
const parallelRequests = 16

// Request is an apply to be planned.
type Request struct {
	Cluster *cluster.Cluster
	Helm    *release.Helm
	// Folder has been checked against the cluster, and has no errors.
	Folder *preflight.Folder
	// Set is the AddonSet that will hold the folder.
	Set                  object.Ref
	Prune, AllowDataLoss bool
	// Shared lists the folder's objects that other AddonSets have too, and Take those that Set is to get.
	Shared, Take []object.Ref
	// Removals are the objects that other AddonSets are told to delete.
	Removals []Removal
	// LeaveOut lists the kinds that Set may leave out for want of a CRD, and LeftOutBefore those that it has stored.
	LeaveOut, LeftOutBefore []string
	// loose lists the add-ons of no set that are deleted.
	loose []object.Ref
	// StandIns is set if local folders stand in for sources.
	StandIns bool
	// DeletionsOnly leaves out what is created and updated, and so makes no dry run.
	DeletionsOnly bool
	// Frontends are those whose originals are looked for among the folder's objects, and Rivals the
	// originals that run, by the API's name.
	Frontends []addon.Frontend
	Originals map[string]string
	Lockdown  addon.Lockdown
}

// planner holds what the add-ons of one plan know of each other.
type planner struct {
	Request
	// guardReads holds the lists that the prune guards of all add-ons share.
	guardReads apply.Pruner
	// withdrawn lists the dropped objects that only lose Keelson's fields.
	withdrawn []object.Ref
	view      *cluster.View
	addons    []*entry
	byRef     map[object.Ref]*entry
	// planned holds the add-ons of the plan, and others reads the rest of the cluster's. exists then has the IDs of all.
	planned ownership
	others  func() (ownership, error)
	exists  map[string]bool
	// building guards the Folder while objects are looked at.
	building sync.Mutex
}

// entry is one add-on being planned.
type entry struct {
	Addon
	// item is the add-on in the folder and stored the one in the cluster. Either may be nil.
	item, stored *preflight.Item
	parent       *entry
	owner        apply.Owner
	// target has the rights that the add-on works with.
	target *cluster.Cluster
	// own is the add-on's own object, which its set writes.
	own   *want
	wants []*want
	// claims are the objects that it will own, and holds those that it has now. Both are sorted.
	claims, holds []object.Ref
	unmarked      changeset.Unmarked
	// shared holds the manifests that a set outside the folder would share.
	shared map[object.Ref]*object.Object
	// dropped holds the changes of what it has and no longer wants. refused is set if the prune guard refuses one.
	dropped []changeset.Change
	refused bool
	// former are the marks of the releases that it replaces. reinstalled are the objects that a remedy deletes,
	// although it may still want them. uninstalls are the releases that go with an add-on that is removed.
	former                  []apply.Owner
	reinstalled, uninstalls []object.Ref
	// outside is set for an add-on that is no part of the plan.
	outside bool
	// reader is set for a set that is in the plan only because an add-on changes that it is built from.
	reader bool
	// emptied is set for an AddonSet that is left with no objects, and so goes.
	emptied bool
	// ignored is set if a mark on its live object has it ignored.
	ignored *addon.Unit
	// record is the newest of its Helm release, if any.
	record *release.Record
	// rollbackTo is the revision at which `keelson rollback` holds its release, or zero.
	rollbackTo int
	// step is the action on its Helm release, if any.
	step    Action
	secrets releaseSecrets

	mu sync.Mutex // guards Notes and Risks while objects are looked at
}

// Make plans a request.
func Make(ctx context.Context, request Request) (*Plan, error) {
	return makeFrom(ctx, request, (*planner).gatherFolder)
}

func makeFrom(ctx context.Context, request Request, gather func(*planner, context.Context) error) (*Plan, error) {
	p := &planner{
		Request: request, view: request.Cluster.NewView(func() {}), guardReads: apply.Pruner{}.Batch(),
		byRef: map[object.Ref]*entry{}, planned: newOwnership(), exists: map[string]bool{},
	}
	p.others = sync.OnceValues(func() (ownership, error) { return p.readOthers(ctx) })
	defer p.view.Close()
	for _, phase := range []func(*planner, context.Context) error{
		gather, (*planner).gatherIgnored, (*planner).gatherOriginals, (*planner).checkTenants, (*planner).gatherRollbacks,
		(*planner).gatherReleases, (*planner).gatherRemovals, (*planner).gatherClaims, (*planner).gatherDropped, (*planner).gatherReaders,
		(*planner).compareObjects, (*planner).planDeletions, (*planner).planUnapplied,
	} {
		if err := phase(p, ctx); err != nil {
			return nil, errors.New(p.redact(err.Error()))
		}
	}
	plan := &Plan{Set: p.Set.Name, Summary: map[Action]int{}, Consent: p.consent(), Heirs: p.heirs(), Readers: p.readers(), Withdrawn: object.Union(p.withdrawn)}
	for _, a := range p.addons {
		p.conclude(a)
		plan.Summary[a.Action]++
		plan.Addons = append(plan.Addons, &a.Addon)
	}
	if err := each(p.addons, p.mask); err != nil {
		return nil, errors.New(p.redact(err.Error()))
	}
	return plan, nil
}

// join adds an add-on, with what the cluster knows of it.
func (p *planner) join(ctx context.Context, ref object.Ref, item *preflight.Item) (a *entry, err error) {
	a = &entry{Addon: Addon{Ref: ref}, item: item, target: p.Cluster, secrets: releaseSecrets{noSecrets, noSecrets}}
	if a.stored, err = p.Folder.Stored(ctx, ref); err != nil {
		return nil, err
	}
	p.addons, p.byRef[ref] = append(p.addons, a), a
	unit := a.unit()
	switch {
	case unit.Release() != nil:
		a.owner = unit.Release().Owner()
	case unit.Objects() != nil:
		a.owner = unit.Objects().Owner
	}
	if a.stored != nil && a.stored.Unit.Objects() != nil && unit.Kubeconfig == nil {
		a.holds = object.Union(a.stored.Unit.Objects().Inventory)
	}
	if account := unit.ServiceAccount; account.Name != "" {
		a.target, err = p.Cluster.As(account.Namespace, account.Name)
	}
	return a, err
}

// unit returns what the add-on will ask for, or else what it asks for now.
func (a *entry) unit() *addon.Unit {
	for _, item := range []*preflight.Item{a.item, a.stored} {
		if item != nil && item.Unit != nil {
			return item.Unit
		}
	}
	return &addon.Unit{}
}

// annotated reports whether the add-on or a set above it says "true" in an annotation that commands may set too.
func (a *entry) annotated(key string) bool {
	for _, item := range []*preflight.Item{a.item, a.stored} {
		if item != nil && item.Object.Annotations[key] != "" {
			return item.Object.Annotations[key] == "true" || (a.parent != nil && a.parent.annotated(key))
		}
	}
	return a.parent != nil && a.parent.annotated(key)
}

func (a *entry) suspended() bool {
	return a.unit().Gate.SuspendsMembers() || a.annotated(keelsonv1.AnnotationSuspend) || (a.parent != nil && a.parent.suspended())
}

// idle says why the add-on will change nothing of what it installs, or is "".
func (a *entry) idle() string {
	unit := a.unit()
	switch {
	case a.ignoredUnit() != nil:
		return "it is ignored: " + a.ignoredUnit().Ignored
	case unit.ServedElsewhere():
		return "it is served by " + unit.ServedBy
	case a.item != nil && (a.suspended() || unit.Gate.Suspended) && (a.rollbackTo == 0 || a.record.Restores(a.rollbackTo)):
		return "it is suspended, so its objects are not changed"
	case unit.Gate.Blocked != nil && a.item != nil && !fault.IsWait(unit.Gate.Blocked):
		return "it is blocked: " + unit.Gate.Blocked.Error()
	}
	return ""
}

func (a *entry) facts() changeset.Facts {
	return changeset.Facts{Addon: a.Ref, Removing: a.item == nil, Former: a.former}
}

func (a *entry) note(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

func (a *entry) risk(kind RiskKind, ref object.Ref, format string, args ...any) {
	a.addRisk(Risk{Kind: kind, Object: ref, Message: fmt.Sprintf(format, args...)})
}

// failure is a risk that keeps the cluster from becoming as the manifests say.
func (a *entry) failure(kind RiskKind, ref object.Ref, format string, args ...any) {
	a.addRisk(Risk{Kind: kind, Object: ref, Message: fmt.Sprintf(format, args...), fails: true})
}

// refusal is a failure for which a command does not begin.
func (a *entry) refusal(kind RiskKind, ref object.Ref, format string, args ...any) {
	a.addRisk(Risk{Kind: kind, Object: ref, Message: fmt.Sprintf(format, args...), fails: true, refuses: true})
}

func (a *entry) addRisk(risk Risk) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Risks = append(a.Risks, risk)
}

// gatherFolder lists the folder's add-ons in order, and gives each set its members.
func (p *planner) gatherFolder(ctx context.Context) error {
	set, err := p.join(ctx, p.Set, nil)
	if err != nil {
		return err
	}
	set.item = &preflight.Item{Object: &object.Object{}, Unit: p.setOf()}
	set.owner = apply.SetOwner(p.Set)

	items := map[object.Ref]*preflight.Item{}
	for _, item := range p.Folder.Items {
		items[item.Object.Ref()] = item
	}
	order := slices.DeleteFunc(p.Folder.Graph.Order(), func(ref object.Ref) bool { return items[ref] == nil || items[ref].LeftOut() })
	for _, ref := range order {
		if item := items[ref]; item.Frontend != nil {
			if _, err := p.join(ctx, ref, item); err != nil {
				return err
			}
		}
	}
	for _, ref := range order {
		item, parent := items[ref], set
		if item.Parent != nil {
			parent = p.byRef[item.Parent.Object.Ref()]
		}
		member := p.byRef[ref]
		if member != nil && member != parent {
			member.parent = parent
		}
		if parent.unit().Kubeconfig == nil {
			p.addMember(parent, member, item)
		}
	}
	for _, a := range p.addons {
		if a.unit().Kubeconfig == nil {
			for _, item := range a.item.Repeated {
				p.addMember(a, nil, item)
			}
		}
		if err := a.item.Unbuilt(); err != nil {
			a.KnownAfterApply = err.Error()
		} else if a.unit().Kubeconfig != nil {
			a.KnownAfterApply = "it installs into another cluster"
		} else if a.own != nil && a.stored != nil && a.stored.Object.Deleting() && !changeset.Restores(a.unit(), a.stored.Object, a.own.desired) {
			a.KnownAfterApply = "it is being deleted, so its objects are removed and then installed again"
		}
	}
	return nil
}

// addMember has a set want an object. That of an add-on is shown with the add-on.
func (p *planner) addMember(set, member *entry, item *preflight.Item) {
	o := item.Object
	w := &want{by: set, shownBy: cmp.Or(member, set), desired: apply.WithDigest(o, o.Namespace)}
	switch {
	case item.Provisional():
		w.writer = unknown
		w.shownBy.note("%s is known after apply: it holds variables or encrypted values that are not known here", o.Ref())
	case w.ownership() == addon.Shared:
		w.desired = o
	}
	if member != nil {
		member.own = w
	}
	set.wants = append(set.wants, w)
}

// each runs work on all items, a bounded number at once.
func each[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}

// conclude gathers an add-on's changes, and names the action that they amount to.
func (p *planner) conclude(a *entry) {
	a.showFirstJob()
	var changes []Change
	if a.own != nil && a.own.change.Action != "" {
		changes = append(changes, a.own.change)
	}
	for _, w := range a.wants {
		if w.shownBy == a && w != a.own && w.change.Action != "" {
			changes = append(changes, w.change)
		}
		if w.drift != nil {
			a.Drifted = append(a.Drifted, *w.drift)
		}
	}
	a.Objects = append(changes, a.Objects...)
	onlyMoves := !slices.ContainsFunc(a.Objects, func(change Change) bool { return change.Action != Move })
	switch {
	case a.item == nil, a.emptied:
		a.Action = Remove
	case a.step == Create && len(a.former) > 0: // Only its release is new.
		a.Action, a.NewRevision = Upgrade, true
	case a.step != "":
		a.Action, a.NewRevision = a.step, a.step != Adopt
	case a.stored == nil && (a.own == nil || a.own.change.Action != ""):
		a.Action = Create
	case len(a.Uninstalls) > 0:
		a.Action = Upgrade
	case len(a.Objects) == 0:
		a.Action = Nothing
	case a.own != nil && a.own.change.Action == Adopt:
		a.Action = Adopt
	case onlyMoves || (a.own != nil && a.own.change.Action == Move):
		a.Action = Move
	default:
		a.Action = Upgrade
		if a.unit().Release() != nil && a.KnownAfterApply == "" {
			a.Detail = "no new Helm revision"
		}
	}
	slices.Sort(a.Notes)
	slices.SortFunc(a.Risks, func(x, y Risk) int {
		return cmp.Or(object.Compare(x.Object, y.Object), cmp.Compare(x.Message, y.Message))
	})
}
