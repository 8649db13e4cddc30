package apply

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/keelson-dev/keelson/internal/object"
)

// applyOrCreate is a server-side apply that also works where that cannot create an object. Some aggregated
// servers read the object first and pass on that it is missing, as Calico's does for policies.
func (a Applier) applyOrCreate(ctx context.Context, client dynamic.ResourceInterface, u *unstructured.Unstructured, request metav1.ApplyOptions) (*unstructured.Unstructured, error) {
	result, err := client.Apply(ctx, u.GetName(), u, request)
	if !isMissing(err, u) || u.GetUID() != "" || u.GetResourceVersion() != "" {
		return result, err
	}
	result, err = client.Create(ctx, u, metav1.CreateOptions{FieldManager: request.FieldManager, DryRun: request.DryRun, FieldValidation: metav1.FieldValidationStrict})
	switch {
	case apierrors.IsAlreadyExists(err):
	case err != nil || len(request.DryRun) > 0:
		return result, err
	default:
		// A later apply removes only what an apply has set.
		if err := a.TakeClientSideFields(ctx, object.RefOf(u), u.GroupVersionKind().Version); err != nil {
			return nil, err
		}
	}
	return client.Apply(ctx, u.GetName(), u, request)
}

// isMissing reports whether an error says that the object itself is not found, and not its namespace or its API.
func isMissing(err error, u *unstructured.Unstructured) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Name == u.GetName() && details.Group == u.GroupVersionKind().Group && details.Kind != "namespaces"
}
