package operator

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
)

const establishTimeout = time.Minute

// Prepare makes Keelson's namespace and the front ends' CRDs, and waits until those can be used. It
// updates a CRD that an earlier Keelson installed, and leaves alone one of a later Keelson or another tool.
func Prepare(ctx context.Context, c *cluster.Cluster, frontends []addon.Frontend) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return ensureNamespace(groupCtx, c) })
	installed := make(chan schema.GroupVersionKind, 64*len(frontends))
	for _, frontend := range frontends {
		for _, kind := range frontend.API().Kinds() {
			group.Go(func() error {
				written, err := ensureCRD(groupCtx, c, kind)
				if written {
					installed <- kind
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	close(installed)
	ctx, cancel := context.WithTimeout(ctx, establishTimeout)
	defer cancel()
	for kind := range installed {
		if err := c.Until(ctx, func(view *cluster.View, _ func()) (bool, error) { return view.APIs().Serves(kind), nil }); err != nil {
			return fmt.Errorf("the CRD of %s is not established: %w", kind.Kind, err)
		}
	}
	return nil
}

func ensureNamespace(ctx context.Context, c *cluster.Cluster) error {
	namespaces := c.Typed.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, keelsonv1.SystemNamespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: keelsonv1.SystemNamespace}}, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("make Namespace %s: %w", keelsonv1.SystemNamespace, err)
	}
	return nil
}
