package operator

import (
	"cmp"
	"context"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fleet"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// packUnexposed is a fleet.PackFunc that refuses a delivery whose ManifestWorks would show a secret.
// The command has checked only the clusters that it saw, with the variables that they had then.
func (s Settings) packUnexposed(ctx context.Context, d *fleet.Delivery) (*keelsonv1.AddonSet, []*object.Object, error) {
	plain, _ := d.Split()
	problems, err := preflight.CheckExposed(ctx, preflight.Options{
		Frontends: Frontends(s), Namespace: d.Namespace, Set: d.Name, Packed: func(name string) []byte { return d.Files[name] },
	}, plain)
	if err := cmp.Or(fleet.Explain(problems), err); err != nil {
		return nil, nil, err
	}
	return s.pack(ctx, d)
}
