// Package reconcile is what every reconcile of an add-on has in common: building its Unit, declaring
// it, waiting for others, inspecting live objects, and publishing the outcome.
package reconcile

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine/registry"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Engine is what all the add-ons of one engine share.
type Engine struct {
	Cluster   *cluster.Cluster
	Frontends []addon.Frontend
	Builder   addon.Builder
	APIs      map[schema.GroupKind]addon.API
	Registry  *registry.Registry
	Remotes   *Remotes
	// ReadOnly makes the engine observe and write nothing.
	ReadOnly bool
	// Decrypted holds objects of which the sets in scope have only the names.
	Decrypted map[object.Ref]*object.Object
	Lockdown  addon.Lockdown
	Log       *slog.Logger
	Meter     Meter
	OnEvent   func(object.Ref, addon.Event)
	// Lifetime ends when the engine stops. Go runs work beside the reconciles, which the engine then waits for.
	Lifetime context.Context
	Go       func(work func())
	// Wake asks for a reconcile of an add-on.
	Wake func(object.Ref)
	// SearchOriginals looks for original controllers now.
	SearchOriginals func(context.Context) error
}

// State is what an add-on keeps from one reconcile to the next. Only the running reconcile uses it.
type State struct {
	Engine   *Engine
	Ref      object.Ref
	Frontend addon.Frontend
	API      addon.API
	// Direct has Keelson's rights, whatever the add-on's are. It holds Jobs and original controllers.
	Direct *cluster.View
	// inputs holds what the front end read, and live what the add-on installed.
	inputs, live *cluster.View
	// Manifests are those of the add-on's set, and Release is its release, for the secrets in them.
	Manifests []*object.Object
	Release   ReleaseSecrets

	version       int
	uid           types.UID
	lastChange    lastChange
	memo          any
	backoff       Backoff
	publisher     publisher
	jobs          jobRecord
	installs      installedOriginals
	originalCheck originalCheck
}

// NewState returns the state of an add-on that has not been reconciled yet.
func NewState(e *Engine, ref object.Ref, frontend addon.Frontend) *State {
	s := &State{Engine: e, Ref: ref, Frontend: frontend, API: frontend.API()}
	s.inputs = e.Cluster.NewView(func() { e.Registry.Invalidate(ref) })
	s.inputs.OnChange = func(old, current *object.Object) {
		if onlyReportDiffers(old, current) {
			s.Wake()
		} else {
			e.Registry.Invalidate(ref)
		}
	}
	s.live, s.Direct = e.Cluster.NewView(s.Wake), e.Cluster.NewView(s.Wake)
	return s
}

// Wake asks for another reconcile. It may be called from any goroutine.
func (s *State) Wake() { s.Engine.Wake(s.Ref) }

// Close ends the add-on's watches and connections.
func (s *State) Close() {
	s.inputs.Close()
	s.live.Close()
	s.Direct.Close()
	s.Engine.Remotes.release(s, nil)
}

// Context is one reconcile of one add-on. Its phases note what they find in Out, which Finish publishes.
type Context struct {
	*State
	*effects
	Ctx      context.Context
	Now      time.Time
	Registry *registry.Handle
	// NewInputs is set if the add-on's inputs have changed since its last reconcile.
	NewInputs bool

	// Stored is the add-on's object in the cluster, if any, and Object the one that was built.
	Stored, Object *object.Object
	Unit           *addon.Unit
	// BuildErr is why the unit does not say what is wanted.
	BuildErr error
	Node     graph.Node
	// Unwritten are the inputs that a set has yet to write.
	Unwritten []object.Ref
	// Seen holds the stored inputs as they were read, and nil for an absent one.
	Seen map[object.Ref]*object.Object
	// reads are all the front end's inputs.
	reads []object.Ref
	// contentRefusal is why the add-on may not read the stored files that it names.
	contentRefusal error

	// Inherited is set by Declare.
	Inherited registry.Inherited
	// Observing is set when the add-on is not this engine's to change.
	Observing bool
	// Target is where the content goes, with the rights that the add-on has there. Live watches it.
	Target *cluster.Cluster
	Live   *cluster.View
	APIs   *cluster.APIs
	// remote is the cluster of the add-on's kubeconfig, once it is connected, and site identifies it.
	remote *cluster.Cluster
	site   string

	Out                 addon.Outcome
	declared, auxiliary bool
}

// effects are what a reconcile leaves for its end.
type effects struct {
	events []addon.Event
	again  time.Time
}

// Begin starts a reconcile.
func (s *State) Begin(ctx context.Context) *Context {
	rc := &Context{State: s, effects: &effects{}, Ctx: ctx, Now: time.Now(), Registry: s.Engine.Registry.Begin(s.Ref), Live: s.live}
	if rc.Registry.Version != s.version {
		s.version, s.backoff, rc.NewInputs = rc.Registry.Version, Backoff{}, true
	}
	return rc
}

// Auxiliary returns the context for objects that serve the add-on without being its content, such as
// a Job. They are in this cluster, are managed with Keelson's own rights, and wait for nothing that
// the add-on waits for.
func (rc *Context) Auxiliary(set *addon.ObjectSet) *Context {
	return &Context{
		State: rc.State, effects: rc.effects, Ctx: rc.Ctx, Now: rc.Now, Registry: rc.Registry,
		Stored: rc.Stored, Object: rc.Object, Unwritten: rc.Unwritten, Unit: &addon.Unit{Content: set, Secrets: rc.Unit.Secrets},
		Target: rc.Engine.Cluster, Live: rc.Direct, APIs: rc.APIs, auxiliary: true,
	}
}

// IsAuxiliary reports whether Auxiliary made the context.
func (rc *Context) IsAuxiliary() bool { return rc.auxiliary }

// ErrRequeue ends a reconcile that another is sure to follow. The add-on is then Checking.
var ErrRequeue = fault.Waitf("is being checked")

// WakeAt asks for another reconcile no later than when.
func (e *effects) WakeAt(when time.Time) {
	if e.again.IsZero() || when.Before(e.again) {
		e.again = when
	}
}

// Again returns the earliest time given to WakeAt.
func (e *effects) Again() time.Time { return e.again }

// Deleting reports whether the add-on's own object is being deleted.
func (rc *Context) Deleting() bool { return rc.Stored != nil && rc.Stored.Deleting() }

// Writing reports whether the reconcile may change what the add-on has installed.
func (rc *Context) Writing() bool { return !rc.Observing && !rc.Inherited.Suspended }

// IsAddon reports whether the engine has a front end for an object's kind.
func (e *Engine) IsAddon(ref object.Ref) bool {
	_, served := e.APIs[ref.GroupKind()]
	return served
}
