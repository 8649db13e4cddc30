package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
)

// Need is an object that an add-on's newest revision has, and that another deletion would take with it.
type Need struct{ Object, By object.Ref }

// needOf leaves out the owner's own hooks, which bear no marks and are its to delete.
func (p Pruner) needOf(live *object.Object) *Need {
	if p.Needed == nil || !p.Owner.Owns(live) {
		return nil
	}
	return p.Needed(live)
}

// disown removes the owner's marks, and nothing else.
func (p Pruner) disown(ctx context.Context, ref object.Ref, live metav1.Object) error {
	changes := metav1.ObjectMeta{
		ResourceVersion: live.GetResourceVersion(),
		Annotations:     map[string]string{AnnotationDigest: "", AnnotationApplied: ""}, Labels: map[string]string{labelManaged: ""},
	}
	for key := range p.Owner.Annotations {
		changes.Annotations[key] = ""
	}
	for key := range p.Owner.Labels {
		changes.Labels[key] = ""
	}
	_, err := p.Cluster.PatchMetadata(ctx, ref, changes)
	return err
}
