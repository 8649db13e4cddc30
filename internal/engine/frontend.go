package engine

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// Frontend translates one kind of add-on: its object into a Unit, and an Outcome into its status.
// Everything in between belongs to the engine.
type Frontend interface {
	API() API
	// Build says what the object asks for. It runs again whenever the object, or anything read from
	// env, changes. The object may be a manifest that is not stored yet, and so lack its defaults.
	//
	// With an error it still returns a Unit that says which release or inventory is the object's, so
	// that what is installed can be watched, repaired and removed.
	Build(ctx context.Context, o *object.Object, env Env) (*Unit, error)
	// Report puts an outcome into the API's own words. Equal outcomes must give equal reports.
	Report(o *object.Object, unit *Unit, outcome Outcome) (Report, error)
}

// Converter is a Frontend that reads manifests in versions that are no longer served.
type Converter interface {
	// Convert rewrites a manifest in place, and leaves one of another kind alone.
	Convert(manifest *unstructured.Unstructured) (warnings []string, err error)
}

// LocalReader is a Frontend whose objects can stand for local files when they are applied from the
// command line. The files are stored in the cluster, and named by the content annotation.
type LocalReader interface {
	// ReadLocal packs the files that an object names, if any. Its manifest is in the folder dir.
	ReadLocal(ctx context.Context, o *object.Object, dir string) ([]byte, error)
}

// API describes a front end's kind.
type API struct {
	// Name selects the API on the command line. Related kinds share one.
	Name string
	Kind schema.GroupVersionKind
	// Companions are other kinds of the API, whose CRDs are installed and watched with it.
	Companions []schema.GroupVersionKind
	// Uses names the APIs whose kinds an object of this one may need or apply.
	Uses []string
	// Unserved are kinds that people write beside this one, and that Keelson has no controller for. A
	// set passes over their objects, with a warning, unless the cluster knows the kind.
	Unserved  []schema.GroupKind
	Finalizer string
	// OtherFinalizers are further ones of the original controller. They are removed with Finalizer.
	OtherFinalizers []string
	// EventSource defaults to "keelson".
	EventSource string
	// Parallel, if set, bounds the passes that run at once. Only an API whose passes never wait for
	// long may set it.
	Parallel int
	// Original says how to tell that the API's original controller is running.
	Original Original
}

// Kinds lists the kind and its companions.
func (a API) Kinds() []schema.GroupVersionKind {
	return append([]schema.GroupVersionKind{a.Kind}, a.Companions...)
}

// Env is what a front end may read. In a cluster it is the shared watches, overlaid with the
// objects that a set is about to write. Before an apply it is the folder, and the cluster if any.
type Env interface {
	// Get returns nil if there is no such object.
	Get(ctx context.Context, ref object.Ref) (*object.Object, error)
	// Peek is Get for an object whose changes must not cause a pass.
	Peek(ctx context.Context, ref object.Ref) (*object.Object, error)
	// Stored returns the add-on's own object as the cluster has it, or nil. Unlike a manifest, that
	// has a UID and a status.
	Stored(ctx context.Context) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
	APIs() *cluster.APIs
	// Schemas tells which fields the cluster knows. It is nil without a cluster.
	Schemas(ctx context.Context) *keelsonschema.Cluster
	// Product returns the Product of another add-on's Unit, or an error that says why there is none.
	Product(ctx context.Context, addon object.Ref) (any, error)
	// Content returns what `keelson apply` stored under a name.
	Content(ctx context.Context, name string) ([]byte, error)
	// APIServer is the cluster's "host:port" and its CA. Both are empty without a cluster.
	APIServer() (address string, ca []byte)
	// Observing reports that nothing will be done with the Unit, so nothing should be downloaded.
	Observing() bool
}

// Report is what a front end wants written.
type Report struct {
	// Status replaces the object's status, unless nil.
	Status any
	// SharedStatus says that other controllers write the status too. It is then replaced only as it was read.
	SharedStatus bool
	// Annotations hold what the API's status has no field for. An empty value removes one.
	Annotations map[string]string
	// Events are sent if the status has changed.
	Events []Event
	// Mirrors are other objects that tell of the add-on.
	Mirrors []Mirror
}

// Event is a Kubernetes event on the add-on's object.
type Event struct {
	Warning         bool
	Reason, Message string
}
