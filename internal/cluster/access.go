package cluster

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// AccountMay asks the server whether a service account has a right. It needs no right to impersonate.
func (c *Cluster) AccountMay(ctx context.Context, namespace, name string, right authorizationv1.ResourceAttributes) (bool, error) {
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: serviceaccount.MakeUsername(namespace, name), Groups: append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated),
		ResourceAttributes: &right,
	}}
	// A review stores nothing. As a dry run it does not look like a write in an audit log either.
	answer, err := c.Typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false, fmt.Errorf("ask what %s may do: %w", question.Spec.User, err)
	}
	return answer.Status.Allowed, nil
}
