package addonset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/object"
)

// Bundle returns what Store.Apply would write, for somebody else to carry: the set, and its content
// as Secrets with up to chunkSize bytes in each.
func Bundle(request Request, chunkSize int) (set *keelsonv1.AddonSet, secrets []*object.Object, err error) {
	data, err := encode(request.Objects)
	if err != nil {
		return nil, nil, err
	}
	for _, piece := range append(slices.Clone(request.Content), data) {
		chunks, err := content.Chunks(request.Name, piece, chunkSize)
		if err != nil {
			return nil, nil, err
		}
		for _, chunk := range chunks {
			secret, err := object.FromTyped(chunk)
			if err != nil {
				return nil, nil, err
			}
			secrets = append(secrets, secret)
		}
	}
	set = &keelsonv1.AddonSet{
		ObjectMeta: metav1.ObjectMeta{Name: request.Name},
		Spec:       keelsonv1.AddonSetSpec{Revision: content.Digest(data), Origin: request.Origin, Prune: request.Prune, Take: entriesOf(request.Take)},
	}
	set.SetGroupVersionKind(Kind)
	return set, secrets, nil
}
