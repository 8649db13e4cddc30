package install

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Uninstall removes the operator's release. Its pods go first, while they still have the rights to
// finish their Helm actions and to release the lease.
func (in Installer) Uninstall(ctx context.Context) error {
	pruner := in.pruner()
	pruner.Propagation = metav1.DeletePropagationForeground
	deleted, err := pruner.Delete(ctx, deployment)
	if err == nil && deleted != nil {
		err = in.await(ctx, func(_ *cluster.View, live *object.Object) health.Result {
			return health.Result{Ready: live == nil || live.UID != deleted.GetUID(), Message: "waiting for the operator's pods to stop"}
		})
	}
	if err != nil {
		return err
	}
	return in.Helm.Remove(ctx, in.jobRequest(&release.Spec{Identity: identity}))
}

// RemoveFinalizers takes from the add-ons, and from their objects, the finalizers that only Keelson
// would remove. Those of an API whose original is running are that controller's. The caller must hold the lease.
// It returns the objects that it changed.
func (in Installer) RemoveFinalizers(ctx context.Context, options engine.Options, rows []engine.Row) ([]object.Ref, error) {
	stranded := strandedFinalizers(options, rows)
	var refs []object.Ref
	var group errgroup.Group
	group.SetLimit(16)
	for ref, finalizers := range stranded {
		refs = append(refs, ref)
		group.Go(func() error { return in.removeFinalizers(ctx, ref, finalizers) })
	}
	return object.Union(refs), group.Wait()
}

func strandedFinalizers(options engine.Options, rows []engine.Row) map[object.Ref][]string {
	stranded := map[object.Ref][]string{}
	note := func(o *object.Object, finalizers ...string) {
		for _, finalizer := range finalizers {
			if o != nil && slices.Contains(o.Finalizers, finalizer) {
				stranded[o.Ref()] = append(stranded[o.Ref()], finalizer)
			}
		}
	}
	for _, frontend := range options.Frontends {
		api := frontend.API()
		for _, row := range rows {
			if row.Ref.GroupKind() != api.Kind.GroupKind() || options.Originals[api.Name] != "" {
				continue
			}
			note(row.Object, append([]string{api.Finalizer}, api.OtherFinalizers...)...)
			if row.Set != nil {
				for _, member := range row.Set.Members {
					note(member.Live, member.Finalizer)
				}
			}
		}
	}
	return stranded
}

func (in Installer) removeFinalizers(ctx context.Context, ref object.Ref, finalizers []string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := in.Cluster.Fetch(ctx, ref, "")
		if live == nil {
			return err
		}
		others := slices.DeleteFunc(append([]string{}, live.GetFinalizers()...), func(finalizer string) bool { return slices.Contains(finalizers, finalizer) })
		_, err = in.Cluster.PatchMetadata(ctx, ref, metav1.ObjectMeta{ResourceVersion: live.GetResourceVersion(), Finalizers: others})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// Used reports whether Keelson has ever written to the cluster. If not, any finalizers are another program's.
func (in Installer) Used(ctx context.Context) (bool, error) {
	namespace, err := in.Cluster.Fetch(ctx, object.NewRef(object.Namespace, "", identity.Namespace), "")
	return namespace != nil, err
}
