package apply

import (
	"context"

	"github.com/keelson-dev/keelson/internal/object"
)

// twinOf returns the same stored object as Calico's other group shows it, or nil. Calico's API server gives
// it another UID, and may give it other labels and annotations, so only the resource version tells.
func (g gatherer) twinOf(ctx context.Context, o *object.Object) *object.Object {
	ref := o.Ref()
	switch ref.Group {
	case calicoCRDGroup:
		ref.Group = calicoAPIGroup
	case calicoAPIGroup:
		ref.Group = calicoCRDGroup
	default:
		return nil
	}
	// While the API server is down, the object is judged as it is.
	twin, err := getMetadata(ctx, g.reader, ref)
	if err != nil || twin == nil || twin.ResourceVersion != o.ResourceVersion {
		return nil
	}
	return twin
}
