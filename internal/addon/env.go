package addon

import (
	"context"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// Env is what a front end may read. In a cluster it is the shared watches, overlaid with the
// objects that a set is about to write. Before an apply it is the folder, and the cluster if any.
type Env interface {
	// Get returns nil if there is no such object.
	Get(ctx context.Context, ref object.Ref) (*object.Object, error)
	// Peek is Get for an object whose changes must not cause a reconcile.
	Peek(ctx context.Context, ref object.Ref) (*object.Object, error)
	// Find is Get for a kind of which thousands of objects are read. They share the watch of the
	// query, where Get would start one for each.
	Find(ctx context.Context, query cluster.Query, ref object.Ref) (*object.Object, error)
	// Live is Get for the object as the cluster has it. It neither waits for a set that is about to write
	// the object nor comes after it, so two add-ons may read each other's objects.
	Live(ctx context.Context, ref object.Ref) (*object.Object, error)
	// Previous returns the Memo of the add-on's last Unit, or nil.
	Previous() any
	// Stored returns the add-on's own object as the cluster has it, or nil. Unlike a manifest, that
	// has a UID and a status.
	Stored(ctx context.Context) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
	// PermitRead returns an error if a service account may not read an object. The other methods have
	// Keelson's rights, so this comes first for an object that the add-on's own namespace does not bound.
	PermitRead(ctx context.Context, account, ref object.Ref) error
	APIs() *cluster.APIs
	// Schemas tells which fields the cluster knows. It is nil without a cluster.
	Schemas(ctx context.Context) *keelsonschema.Cluster
	// Artifact returns the Artifact of another add-on's Unit, or an error that says why there is none.
	Artifact(ctx context.Context, ref object.Ref) (any, error)
	// Content returns what `keelson apply` stored under a name.
	Content(ctx context.Context, name string) ([]byte, error)
	// HasCluster is false for commands that work from files alone.
	HasCluster() bool
	// APIServer is the cluster's "host:port" and its CA. Both are empty without a cluster.
	APIServer() (address string, ca []byte)
	// TokenIssuer is nil without a cluster.
	TokenIssuer() cluster.TokenIssuer
	// Observing reports that nothing will be done with the Unit, so nothing should be downloaded.
	Observing() bool
}
