package sandbox

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// workloadOf follows an object's controllers up to the one that a manifest names, since the names below it are random.
func (s *standIns) workloadOf(ctx context.Context, kind schema.GroupKind, o metav1.Object) (object.Ref, error) {
	namespace := o.GetNamespace()
	// The longest chain is that of a CronJob's ephemeral volume. The limit also ends a cycle of owners.
	for range 3 {
		owner := metav1.GetControllerOf(o)
		if owner == nil {
			break
		}
		kind = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		var err error
		switch kind {
		case object.Pod:
			o, err = s.client.CoreV1().Pods(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		case object.Job:
			o, err = s.client.BatchV1().Jobs(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		case schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}:
			o, err = s.client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		default:
			return object.NewRef(kind, namespace, owner.Name), nil
		}
		if err != nil {
			return object.Ref{}, err
		}
	}
	if o.GetGenerateName() != "" {
		return object.NewRef(kind, namespace, o.GetGenerateName()+"*"), nil
	}
	return object.NewRef(kind, namespace, o.GetName()), nil
}
