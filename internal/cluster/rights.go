package cluster

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// How long the server's word on a right stands. A right that is granted should count at once.
const (
	grantStands   = 30 * time.Second
	refusalStands = time.Second
)

type review struct {
	allowed bool
	until   time.Time
}

// Permit returns a Forbidden error unless the impersonated account may do something to an object,
// or, without a name, to all of a kind. It is for what Keelson does on the account's behalf with no
// request that the server could refuse. The connection's own user is permitted everything.
func (c *Cluster) Permit(ctx context.Context, verb string, ref object.Ref) error {
	if c.account == "" {
		return nil
	}
	kind := ref.GroupKind().WithVersion("")
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if served, err := c.APIs().Resource(kind); err == nil {
		resource = served.GroupVersionResource
	}
	// Most rights cover a whole kind, and then one answer serves all its objects.
	right := authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: ref.Namespace}
	allowed, err := c.allows(ctx, right)
	right.Name = ref.Name
	if err == nil && !allowed && ref.Name != "" {
		if ref.GroupKind() == object.Namespace {
			right.Namespace = ref.Name // To the server, a Namespace is inside itself.
		}
		allowed, err = c.allows(ctx, right)
	}
	if allowed || err != nil {
		return err
	}
	where := "at the cluster scope"
	if ref.Namespace != "" {
		where = fmt.Sprintf("in the namespace %q", ref.Namespace)
	}
	return apierrors.NewForbidden(resource.GroupResource(), ref.Name, fmt.Errorf("User %q cannot %s resource %q %s", //nolint:staticcheck // The server's own words.
		c.account, verb, resource.Resource, where))
}

func (c *Cluster) allows(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	key := [...]string{right.Verb, right.Group, right.Resource, right.Namespace, right.Name}
	if last, asked := c.reviews.Load(key); asked && time.Now().Before(last.(review).until) {
		return last.(review).allowed, nil
	}
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	answer, err := c.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("ask what %s may do: %w", c.account, err)
	}
	stands := refusalStands
	if answer.Status.Allowed {
		stands = grantStands
	}
	c.reviews.Store(key, review{answer.Status.Allowed, time.Now().Add(stands)})
	return answer.Status.Allowed, nil
}

// permitRead keeps the shared watches from showing an account what it could not read itself. It
// lets through what only goes into Keelson's own verdicts: names and labels, how a class binds its
// claims, and whether a webhook has endpoints.
func (c *Cluster) permitRead(ctx context.Context, verb string, query Query, ref object.Ref) error {
	switch {
	case c.account == "", query.MetadataOnly, !c.APIs().Serves(query.Kind.WithVersion("")),
		query.Kind == schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"},
		query.Kind == schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"} && verb == "list":
		return nil
	}
	return c.Permit(ctx, verb, ref)
}
