package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/release"
)

// requestFor checks a delivery. Its local files come only from the delivery, so that no stored
// manifest can make a hub read its own disk.
func requestFor(ctx context.Context, d *fleet.Delivery, options preflight.Options, check func(context.Context, preflight.Options) (*preflight.Folder, error)) (addonset.Request, []schema.GroupKind, error) {
	plain, encrypted := d.Split()
	options = options.OnlyFor(plain)
	options.Namespace, options.Set = d.Namespace, d.Name
	options.Packed = func(name string) []byte { return d.Files[name] }
	folder, err := check(ctx, options)
	if err != nil {
		return addonset.Request{}, nil, err
	}
	request := addonset.Request{Name: d.Name, Origin: d.Origin(), Prune: d.Prune, Objects: append(folder.Objects(), encrypted...)}
	for _, name := range slices.Sorted(maps.Keys(folder.Content)) {
		request.Content = append(request.Content, folder.Content[name])
	}
	kinds := map[schema.GroupKind]bool{}
	for _, item := range folder.Items {
		kinds[item.Object.Ref().GroupKind()] = true
	}
	return request, slices.Collect(maps.Keys(kinds)), fleet.Explain(folder.Problems)
}

// pack is a fleet.PackFunc.
func (s Settings) pack(ctx context.Context, d *fleet.Delivery) (*keelsonv1.AddonSet, []*object.Object, error) {
	request, _, err := requestFor(ctx, d, preflight.Options{Frontends: Frontends(s), Offline: true}, preflight.Admit)
	if err != nil {
		return nil, nil, err
	}
	return addonset.Parcel(request, fleet.ChunkSize)
}

// applyTo is a fleet.ApplyFunc. It takes the steps of keelson apply: check, prepare, store, and
// drive. So it works under the cluster's own lease, or watches the operator that holds that.
func (s Settings) applyTo(ctx context.Context, config *rest.Config, d *fleet.Delivery, progress func(string)) error {
	// The connection outlasts the work, which has statuses to write when it is cut short.
	connection, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	abandon := context.AfterFunc(ctx, disconnect)
	c, err := cluster.Connect(connection, config)
	abandon()
	if err != nil {
		return err
	}
	s.Rollout.Context = nil // What a cluster holds must not reach the command's other contexts.
	if s.Lockdown, err = PublishedLockdown(ctx, c); err != nil {
		return err
	}
	self, set := NewHolder(RoleCommand), addonset.Ref(d.Name)
	options := engine.Options{
		Cluster: c, Frontends: Frontends(s), Lockdown: s.Lockdown, Helm: release.New(self.Identity()),
		Scope: func(lineage []object.Ref) bool { return slices.Contains(lineage, set) },
	}
	request, kinds, err := requestFor(ctx, d, preflight.Options{Frontends: options.Frontends, Helm: options.Helm, Cluster: c}, preflight.Check)
	if err != nil {
		return err
	}
	store, err := addonset.Open(ctx, c)
	if err != nil {
		return err
	}
	if err := store.Check(request); err != nil {
		return err
	}
	if err := Prepare(ctx, c, Needed(options.Frontends, kinds)); err != nil {
		return err
	}
	if options, err = WithRivals(ctx, options); err != nil {
		return err
	}
	generation, _, err := store.Apply(ctx, request)
	if err != nil {
		return err
	}
	progress("stored")
	rows, err := driveSet(ctx, self, options, set, generation, progress)
	if err != nil {
		return err
	}
	return store.Close(ctx, rows, true)
}

// driveSet returns once a set is ready, or with the cause of its not getting there.
func driveSet(ctx context.Context, self Holder, options engine.Options, set object.Ref, generation int64, progress func(string)) (rows []engine.Row, err error) {
	var cause string
	var failure error
	_, err = Drive(ctx, self, options, func(Holder) {}, func(snapshot engine.Snapshot) bool {
		rows = snapshot.Rows
		row := snapshot.Find(set)
		if row != nil && !row.Ready && row.Message != "" && row.Message != cause {
			cause = row.Message
			progress(cause)
		}
		switch {
		case snapshot.Busy:
			return false
		case row == nil:
			failure = fmt.Errorf("%s has been deleted there", set)
		case row.Object != nil && row.Object.Generation > generation:
			failure = fmt.Errorf("another command has changed %s there", set)
		case row.Stalled:
			failure = errors.New(row.Message)
		}
		return failure != nil || row.Ready
	})
	if err != nil && cause != "" {
		err = fmt.Errorf("%w: %s", err, cause)
	}
	return rows, errors.Join(err, failure)
}
