package addon

import (
	"context"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Unit is what an add-on asks for.
type Unit struct {
	// Content is nil if Build cannot even tell which release or inventory is the object's. Nothing is
	// then removed, and the object keeps its finalizer.
	Content Content

	// DependsOn adds to the depends-on annotation, and Facts to what is inferred from the objects.
	DependsOn []graph.Dependency
	Facts     graph.Facts
	// Conditions has an entry for each of DependsOn that is Conditional.
	Conditions []DependencyCondition
	// Cohort joins add-ons whose content comes from one source. None of them prunes until all are
	// built, because an object may be moving between them. A set and its members always form one.
	Cohort string
	Gate   Gate

	// Ignored says why Keelson leaves the object alone altogether.
	Ignored string
	// ServedBy names the controller that the object asks for: Keelson, even beside the API's original
	// controller, or another, whose work Keelson only observes. Empty leaves the choice to the engine.
	ServedBy string
	// Consent lists what may be deleted although data goes with it, here and in the add-ons below:
	// single objects, and add-ons with all that they have.
	Consent []object.Ref
	// Orphan says why deleting the object must leave in place what it installed.
	Orphan string

	Drift Drift
	// Health replaces the usual health rules of some kinds. It defaults to the health-checks annotation.
	Health *health.Expressions
	// ReadyWithoutHealth says that the API calls a deployed release, or a written set, ready whatever its health.
	ReadyWithoutHealth bool
	// ReadyWithoutAddress says that the API does not wait for a load balancer's address, which a dependant may bring.
	ReadyWithoutAddress bool
	// Recorded is what the stored status says, for an API that has no Ready condition. An engine that
	// only observes uses it where it cannot compute the status itself.
	Recorded *Status

	// ServiceAccount, if named, is impersonated for everything that is done.
	ServiceAccount object.Ref
	// Kubeconfig, if set, names the cluster that the content goes to.
	Kubeconfig []byte
	// Remote, if set, gives that cluster's address and credentials, and Kubeconfig only its name.
	Remote Remote

	// Annotations are put on the object before the first action.
	Annotations map[string]string
	Warnings    []Warning
	// Summary, if set, is the message of a set or a source that is ready.
	Summary string
	// Secrets are removed from every message.
	Secrets []string
	// Advice gives the next step for errors with a reason.
	Advice map[string]string
	// Recheck, if set, is when to build again although nothing has changed.
	Recheck time.Duration
	// Memo is the front end's own, for Report and for Env.Previous.
	Memo any
}

// Remote is the way into a cluster whose credentials are renewed. Add-ons whose Remotes have the same
// JSON form share a connection.
type Remote interface {
	Config(ctx context.Context) (*rest.Config, error)
}

// Keelson is the ServedBy of an object that asks for Keelson by name.
const Keelson = "keelson"

// ServedElsewhere reports whether another controller serves the add-on.
func (u *Unit) ServedElsewhere() bool { return u.ServedBy != "" && u.ServedBy != Keelson }

// Gate says when an add-on may not write.
type Gate struct {
	// Suspended stops every change. It passes to the add-ons among a set's members, unless MembersContinue.
	Suspended, MembersContinue bool
	// Resume says what suspends the add-on, unless its field named suspend does.
	Resume Suspension
	// Blocked, if set, keeps a set from writing its members, and says why. Pruning goes on.
	Blocked error
	Wait    WaitMode
}

// SuspendsMembers reports whether the add-ons below this one are suspended with it.
func (g Gate) SuspendsMembers() bool { return g.Suspended && !g.MembersContinue }

// WaitMode says when Blocked and a set's dependencies keep the set from being ready.
type WaitMode int

const (
	// WaitToWrite waits only while there is something to write.
	WaitToWrite WaitMode = iota
	// WaitForRevision is for a set that has yet to be ready with its present input. It waits, and does
	// not prune, even with nothing to write, so that the order of a new revision passes through it.
	WaitForRevision
	// WaitAlways also makes a set that was ready wait again.
	WaitAlways
)

// Warning is something about the object that its owner should know.
type Warning struct {
	// Field is the path of the field concerned, if there is one.
	Field   []string
	Message string
	// Kind, if set, is equal for warnings that say the same of different things.
	Kind string
}

// KnownSecrets returns what can be told of an add-on's secrets without rendering anything: those that
// its front end read, those that its set put into its object, and those among its values.
func (u *Unit) KnownSecrets(o *object.Object) *release.Secrets {
	found := &release.Secrets{}
	if u != nil && u.Release() != nil {
		found = u.Release().Secrets()
	}
	if u != nil {
		found.Texts = append(found.Texts, u.Secrets...)
	}
	if o != nil {
		found.Texts, found.Public = append(found.Texts, secret.Texts(o)...), append(found.Public, o.Name, o.Namespace)
	}
	return found
}
