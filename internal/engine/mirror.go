package engine

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
)

func (p *pass) storeMirrors(ctx context.Context, mirrors []addon.StatusObject) error {
	c := p.engine.options.Cluster
	for _, mirror := range mirrors {
		if mirror.Status == nil {
			continue
		}
		ref := mirror.Object.Ref()
		stored, err := p.live.Get(ctx, ref)
		if err == nil && stored == nil {
			if p.deleting() || !c.APIs().Serves(mirror.Object.GroupVersionKind()) {
				continue
			}
			stored, err = apply.Applier{Cluster: c, Owner: apply.SetOwner(p.ref)}.Create(ctx, mirror.Object)
		}
		if err != nil {
			return err
		}
		if status := mirror.Status(stored); digestOfJSON(status) != statusDigest(stored) {
			patch := []map[string]any{{"op": "add", "path": "/status", "value": status}}
			if _, err := c.Patch(ctx, ref, types.JSONPatchType, patch, "status"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) deleteMirrors() error {
	report, err := p.frontend.Report(p.stored, p.unit, p.out)
	if err != nil {
		return nil //nolint:nilerr // An object that cannot be reported on has none, and must still be able to go.
	}
	for _, mirror := range report.StatusObjects {
		if err := p.engine.options.Cluster.Delete(p.ctx, mirror.Object.Ref(), metav1.Preconditions{}); err != nil {
			return err
		}
	}
	return nil
}
