package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/object"
)

// lastChange follows the generations of an add-on's object. Watches of different kinds keep no order,
// so a HelmChart can overtake the HelmChartConfig that was written before it.
type lastChange struct {
	uid        types.UID
	generation int64
	// planned is set while a set is about to write the object. What a set writes needs no check, since
	// the watches are given the answers to Keelson's own writes.
	planned bool
	// unconfirmed is the resource version of a new generation, until the inputs are known to be as recent.
	unconfirmed string
}

func (c *lastChange) observe(stored *object.Object, planned bool) {
	if stored != nil && (stored.UID != c.uid || stored.Generation != c.generation) {
		c.uid, c.generation = stored.UID, stored.Generation
		if !planned && !c.planned {
			c.unconfirmed = stored.ResourceVersion
		}
	}
	c.planned = planned
}

// getInput reads an input as it was at the add-on's last change, or later.
func (rc *Context) getInput(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return rc.inputs.GetSince(ctx, ref, rc.lastChange.unconfirmed)
}
