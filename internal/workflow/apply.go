package workflow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// closeTimeout bounds the tidying up after a command, which goes on after an interrupt.
const closeTimeout = 10 * time.Second

// ApplyRequest is a folder to apply as the AddonSet that its Options name.
type ApplyRequest struct {
	preflight.Options
	Explicit Explicit
	// Rollout, for a fleet's delivery, is the origin to record in place of the paths.
	Rollout string
	// Encrypted objects are stored unchecked, for the cluster to decrypt.
	Encrypted []*object.Object

	SkipReadiness, AllowDataLoss bool
}

// Apply is a folder that has passed every check, and of which nothing is written yet. keelson apply
// and a fleet's pushes both go through it.
type Apply struct {
	session *Session
	folder  *preflight.Folder
	request addonset.Request
	store   *addonset.Store
}

// CheckApply reads the folder and the cluster, and writes nothing.
func (s *Session) CheckApply(ctx context.Context, request ApplyRequest) (*Apply, error) {
	folder, err := s.Check(ctx, request.Options)
	if err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	a := &Apply{session: s, folder: folder, request: request.forStore(folder)}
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
	if stored == nil {
		return a, nil
	}
	if err := identity.checkOrigin(stored); err != nil {
		return nil, err
	}
	return a, identity.checkNamespace(stored)
}

func (r ApplyRequest) origin() origin {
	if r.Rollout != "" {
		return origin{text: r.Rollout}
	}
	return originOf(r.Paths)
}

func (r ApplyRequest) forStore(folder *preflight.Folder) addonset.Request {
	request := addonset.Request{
		Name: r.Set, Origin: r.Rollout, Objects: append(folder.Objects(), r.Encrypted...), FileRecord: folder.FileRecord,
		Prune: r.Prune, SkipReadiness: r.SkipReadiness, AllowDataLoss: r.AllowDataLoss,
	}
	for _, name := range slices.Sorted(maps.Keys(folder.Content)) {
		request.Content = append(request.Content, folder.Content[name])
	}
	return request
}

// Set names the AddonSet.
func (a *Apply) Set() object.Ref { return addonset.Ref(a.request.Name) }

// IsNew reports whether the AddonSet has yet to be created.
func (a *Apply) IsNew() bool { return !a.store.Has(a.request.Name) }

// Plan returns what Run would change.
func (a *Apply) Plan(ctx context.Context) (*plan.Plan, error) {
	options, err := a.session.engineOptions(ctx)
	if err != nil {
		return nil, err
	}
	return plan.Make(ctx, plan.Request{
		Frontends: options.Frontends, Originals: options.Originals, Lockdown: options.Lockdown,
		Cluster: options.Cluster, Helm: options.Helm, Folder: a.folder,
		Set: a.Set(), Prune: a.request.Prune, AllowDataLoss: a.request.AllowDataLoss,
	})
}

// Run stores the folder and works until its set is ready, or watches the operator do so. It returns
// the rows of the set and of the add-ons below it.
func (a *Apply) Run(ctx context.Context) ([]engine.Row, error) {
	generation, err := a.write(ctx)
	if err != nil {
		return nil, err
	}
	set := a.Set()
	decrypted := &decryptedWriter{cluster: a.session.Cluster, folder: a.folder, set: set, noWait: a.request.SkipReadiness, pending: a.folder.Decrypted()}
	refresh := newRefresh(a.session.Cluster, a.folder)
	rows, err := a.session.pursue(ctx, goal{
		roots: append([]object.Ref{set}, refresh.outside...),
		reached: func(rows []engine.Row) (bool, error) {
			if row := find(rows, set); row != nil && row.Object != nil && row.Object.Generation > generation {
				return true, fmt.Errorf("another command has changed AddonSet %s", set.Name)
			}
			written, err := decrypted.write(ctx, rows)
			if err != nil {
				return true, err
			}
			done, err := refresh.settled(ctx, rows, set)
			return done && (written || err != nil), err
		},
	})
	if err != nil {
		err = errors.Join(err, refresh.unanswered(rows))
	}
	return within(rows, set), errors.Join(err, closeStore(ctx, a.store, rows, err == nil))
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
	generation, yielded, err := a.store.Apply(ctx, a.request)
	for _, other := range yielded {
		a.session.report.Note(fmt.Sprintf("objects that AddonSet %s had now belong to %s", other, a.request.Name))
	}
	return generation, err
}

// closeStore ends a command's use of the store, also after an interrupt.
func closeStore(ctx context.Context, store *addonset.Store, rows []engine.Row, succeeded bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return store.Close(ctx, rows, succeeded)
}
