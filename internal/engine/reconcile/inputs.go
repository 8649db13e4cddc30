package reconcile

import (
	"maps"
	"reflect"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// InputsDiffer reports whether more has changed of an object than its status and its finalizers. If a status
// counted as an input, two add-ons that quote each other could rebuild each other without end.
func InputsDiffer(old, current *object.Object) bool {
	return old == nil || current == nil || old.UID != current.UID || old.Generation != current.Generation ||
		old.Deleting() != current.Deleting() || !maps.Equal(addon.InputAnnotations(old), addon.InputAnnotations(current)) ||
		!maps.Equal(old.Labels, current.Labels) || !reflect.DeepEqual(old.OwnerReferences, current.OwnerReferences)
}

// onlyReportDiffers reports whether another add-on has changed only the annotations that go with its status.
// Its warnings may quote the reader, so they are no new input either.
func onlyReportDiffers(old, current *object.Object) bool {
	return !InputsDiffer(old, current) && !maps.Equal(old.Annotations, current.Annotations) && statusDigest(old) == statusDigest(current)
}
