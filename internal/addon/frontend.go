// Package addon is the contract between the engine and the front ends. A front end translates an
// object into a Unit, and an Outcome into that object's status.
package addon

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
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
	// ReadLocal packs the files that an object names, if any. find says where a path of the manifest leads.
	ReadLocal(ctx context.Context, o *object.Object, find func(path string) string) ([]byte, error)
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
	// Partners are add-ons that do part of each other's work, so a command that acts on one acts on all.
	Partners []object.Ref
	// Unserved are kinds that people write beside this one, and that Keelson has no controller for. A
	// set passes over their objects, with a warning, unless the cluster knows the kind.
	Unserved  []schema.GroupKind
	Finalizer string
	// OtherFinalizers are further ones of the original controller. They are removed with Finalizer.
	OtherFinalizers []string
	// EventSource defaults to "keelson".
	EventSource string
	// Parallel, if set, bounds the reconciles that run at once. Only an API whose reconciles never wait for
	// long may set it.
	Parallel int
	// ReportsReady says that whoever serves an object keeps its Ready condition true to each
	// generation. An engine that only observes goes by that.
	ReportsReady bool
	// OwnEvents says that Report tells of finished Helm actions, so the engine need not.
	OwnEvents bool
	// Original says how to tell that the API's original controller is running.
	Original Original
}

// Kinds lists the kind and its companions.
func (a API) Kinds() []schema.GroupVersionKind {
	return append([]schema.GroupVersionKind{a.Kind}, a.Companions...)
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
	// FinalEvents are sent when the finalizer of a deleted object is removed.
	FinalEvents []Event
	// StatusObjects are other objects that tell of the add-on.
	StatusObjects []StatusObject
}

// Event is a Kubernetes event on the add-on's object.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Unserved returns the warning for an object that a set passes over, or "". Such an object is of a
// kind that comes with a front end's API, has no controller here, and is not known to the cluster.
func Unserved(frontends []Frontend, apis *cluster.APIs, ref object.Ref) string {
	if apis.Serves(ref.GroupKind().WithVersion("")) || !slices.ContainsFunc(frontends, func(f Frontend) bool { return slices.Contains(f.API().Unserved, ref.GroupKind()) }) {
		return ""
	}
	return fmt.Sprintf("%s %s is left out: Keelson has no controller for this kind", ref.Kind, ref.Name)
}

// StatusObject is an object that exists only to carry a status. It lasts as long as the add-on.
type StatusObject struct {
	Object *object.Object
	// Status returns the status that is to replace that of the stored object. Without it, the
	// object is one that the API's original controller made, and is only deleted with the add-on.
	Status func(stored *object.Object) any
}

// AutoCreator is a Frontend whose API creates add-ons for objects of another kind. Only an operator
// does so. It never changes an add-on that exists, and creates a deleted one again.
type AutoCreator interface {
	// Triggers selects the objects that may call for an add-on.
	Triggers() cluster.Query
	// AddonFor returns the add-on that one of them calls for, or nil.
	AddonFor(source *object.Object) *object.Object
}
