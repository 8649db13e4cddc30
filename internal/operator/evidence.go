package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// accountRights is how much a service account may do to an API in all namespaces.
type accountRights int

const (
	noRights accountRights = iota
	// apiRights are for that API, and not for everything.
	apiRights
	allRights
)

// workload is what is kept of a Deployment, StatefulSet or DaemonSet.
type workload struct {
	object.Ref
	account string
	stopped bool
	// hasImage holds the names of the APIs whose original's image it has.
	hasImage []string
}

// vouchesForLease reports whether a workload may be the holder of an original's lease in its
// namespace. Many operators are cluster-admin, so such a one must also have the original's name or image.
func (w workload) vouchesForLease(api addon.API, rights accountRights) bool {
	return rights == apiRights || (rights == allRights && (slices.Contains(w.hasImage, api.Name) || strings.Contains(w.Name, api.Original.Name)))
}

func accountOf(pod *corev1.PodSpec) string { return cmp.Or(pod.ServiceAccountName, "default") }

// RunsOriginal reports whether a pod in a namespace is an API's original controller. The image is
// not enough, since any tenant can run it: the pod must be in the original's own namespace, or have
// an account that may write the API in all namespaces.
func RunsOriginal(ctx context.Context, c *cluster.Cluster, api addon.API, namespace string, pod *corev1.PodSpec) (bool, error) {
	if api.Original.ContainerIn(pod) == nil {
		return false, nil
	}
	return isInstalled(ctx, c, api, namespace, accountOf(pod))
}

func isInstalled(ctx context.Context, c *cluster.Cluster, api addon.API, namespace, account string) (bool, error) {
	if slices.Contains(api.Original.Namespaces, namespace) {
		return true, nil
	}
	rights, err := rightsOf(ctx, c, api, namespace, account)
	return rights != noRights, err
}

// rightsOf assumes all rights if Keelson may not ask, because two controllers on one API do more harm than none.
func rightsOf(ctx context.Context, c *cluster.Cluster, api addon.API, namespace, account string) (accountRights, error) {
	resource, _ := meta.UnsafeGuessKindToResource(api.Kind)
	for _, question := range []struct {
		right  authorizationv1.ResourceAttributes
		proves accountRights
	}{
		{authorizationv1.ResourceAttributes{Verb: "update", Group: "*", Resource: "*"}, allRights},
		{authorizationv1.ResourceAttributes{Verb: "update", Group: resource.Group, Resource: resource.Resource}, apiRights},
		{authorizationv1.ResourceAttributes{Verb: "patch", Group: resource.Group, Resource: resource.Resource}, apiRights},
		{authorizationv1.ResourceAttributes{Verb: "update", Group: resource.Group, Resource: resource.Resource, Subresource: "status"}, apiRights},
	} {
		allowed, err := c.AccountMay(ctx, namespace, account, question.right)
		switch {
		case apierrors.IsForbidden(err):
			return allRights, nil
		case err != nil:
			return noRights, err
		case allowed:
			return question.proves, nil
		}
	}
	return noRights, nil
}
