package reconcile

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
)

func (rc *Context) storeStatusObjects(ctx context.Context, objects []addon.StatusObject) error {
	c := rc.Engine.Cluster
	for _, o := range objects {
		if o.Status == nil {
			continue
		}
		ref := o.Object.Ref()
		stored, err := rc.Live.Get(ctx, ref)
		if err == nil && stored == nil {
			if rc.Deleting() || !c.APIs().Serves(o.Object.GroupVersionKind()) {
				continue
			}
			stored, err = apply.Applier{Cluster: c, Owner: apply.SetOwner(rc.Ref)}.Create(ctx, o.Object)
		}
		if err != nil {
			return err
		}
		if status := o.Status(stored); digestOfJSON(status) != statusDigest(stored) {
			patch := []map[string]any{{"op": "add", "path": "/status", "value": status}}
			if _, err := c.Patch(ctx, ref, types.JSONPatchType, patch, "status"); err != nil {
				return err
			}
		}
	}
	return nil
}
