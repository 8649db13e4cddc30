package operator

import (
	"context"

	"github.com/keelson-dev/keelson/internal/engine"
)

// DriveAlone is Drive for work that no operator can do. It runs beside one, under a lease of its own.
func DriveAlone(ctx context.Context, self Holder, name string, options engine.Options, waiting func(Holder), look func(engine.Snapshot) bool) error {
	lease := leaseRef
	lease.Name += "-" + name
	return underLease(ctx, options.Cluster, lease, self, waiting, func(work context.Context) error { return watch(work, engine.New(options), look) })
}
