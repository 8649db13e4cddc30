package addon

import (
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Unit is what an add-on asks for: a Helm release, a set of objects, or only a Product.
type Unit struct {
	Release *release.Spec
	Objects *ObjectSet
	// Task, if set, is work outside this cluster, in place of either.
	Task Task
	// Delegate, if set, can have Jobs run Helm for the Release.
	Delegate *Jobs
	// Product is offered to other add-ons through Env, as a source offers its files. It is compared
	// with the last one, and is offered also beside an error.
	Product any

	// DependsOn adds to the depends-on annotation, and Facts to what is inferred from the objects.
	DependsOn []graph.Dependency
	Facts     graph.Facts
	// ReadyWithoutHealth says that the API calls a deployed release, or a written set, ready whatever its health.
	ReadyWithoutHealth bool
	// ReportsReady says that whoever serves the object keeps its Ready condition true to each
	// generation. An engine that only observes goes by that.
	ReportsReady bool
	// Cohort joins add-ons whose content comes from one source. None of them prunes until all are
	// built, because an object may be moving between them. A set and its members always form one.
	Cohort string

	// Ignored says why Keelson leaves the object alone altogether.
	Ignored string
	// ServedBy names another controller that serves the object. Keelson only reads its readiness.
	ServedBy string
	// Assigned says that the object asks for Keelson by name, even beside its original controller.
	Assigned bool
	// Suspended stops every change, to the members of a set too. Resume says how to end that,
	// unless by a field named suspend.
	Suspended bool
	Resume    string
	// AllowDataLoss is as the annotation of that name.
	AllowDataLoss bool
	// Orphan says why deleting the object must leave in place what it installed.
	Orphan string
	// Replaces is an earlier release of the object, which is uninstalled first.
	Replaces *release.Identity
	// Tally carries a count of failures that outlives the release's own record.
	Tally release.FailureCount
	Drift Drift
	// Health replaces the usual judgement of some kinds. It defaults to the health-checks annotation.
	Health *health.Expressions

	// ServiceAccount, if named, is impersonated for everything that is done.
	ServiceAccount object.Ref
	// Kubeconfig, if set, names the cluster that the content goes to.
	Kubeconfig []byte

	// Annotations are put on the object before the first action.
	Annotations map[string]string
	Warnings    []Warning
	// Summary, if set, is the message of a set or a source that is ready.
	Summary string
	// Secrets are removed from every message.
	Secrets []string
	// Advice gives the next step for errors with a reason.
	Advice map[string]string
	// Farewell is sent when the deleted object is let go.
	Farewell []Event
	// Recorded is the standing that the stored status tells of, for a set whose API has no Ready
	// condition. An engine that only observes goes by it where it cannot judge for itself.
	Recorded *Status
	// OwnEvents says that Report tells of finished Helm actions, so the engine need not.
	OwnEvents bool
	// Recheck, if set, is when to build again although nothing has changed.
	Recheck time.Duration
	// Memo is the front end's own, for Report and for Recall.
	Memo any
}

// Drift says what happens when a live object no longer matches its manifest.
type Drift struct {
	Mode DriftMode
	// Exempt, if set, returns a manifest as it is to be compared with live, which may be nil. It
	// returns nil for an object that may drift.
	Exempt func(desired, live *object.Object) *object.Object
}

// DriftMode is one of the constants below.
type DriftMode int

// Drift is repaired, only reported, or not looked for.
const (
	RepairDrift DriftMode = iota
	ReportDrift
	IgnoreDrift
)

// Warning is something about the object that its owner should know.
type Warning struct {
	// Field is the path of the field concerned, if there is one.
	Field   []string
	Message string
}

// ObjectSet is a set of objects that the engine applies, each when the graph allows it.
type ObjectSet struct {
	// Revision identifies the objects. Load is called only when it changes.
	Revision string
	Load     func(ctx context.Context) ([]*object.Object, error)
	// Namespace is given to namespaced objects that have none.
	Namespace string
	Owner     apply.Owner
	// Inventory and Applied are what Report stored from the last Outcome.
	Inventory []object.Ref
	Applied   string

	// Prune deletes what is in the inventory and no longer in the set. It does so last, unless
	// PruneFirst: then nothing is written until the dropped add-ons are gone.
	Prune, PruneFirst bool
	// Delete lists dropped objects that a person asked to delete. They go at once, also without Prune.
	Delete []object.Ref
	// Evict holds objects that Build has read and that must not exist, whoever made them.
	Evict []*object.Object
	// Linger, if set, is asked before a dropped object is deleted. It returns labels to put on the
	// object, and until when it must stay.
	Linger func(live *object.Object, now time.Time) (labels map[string]string, until time.Time, err error)
	// CreateOnly, if set, picks the objects that are left alone once they exist, and are never deleted.
	CreateOnly func(object.Ref) bool
	// Rules, if set, gives the order and treatment of each object.
	Rules func(object.Ref) Rule
	// HandsOff names an annotation that, set to "true" on a live object, stops updates to it.
	HandsOff string
	// Treat, if set, is asked how to write each object; live is nil for one that may not exist.
	Treat func(desired, live *object.Object) Treatment
	// Shares leaves an object to another add-on that has it and wants it too, where that would be an
	// error. Any other object is taken, whoever's marks it bears.
	Shares bool
	// Forgets takes out of the inventory what leaves the set and is not pruned.
	Forgets bool
	// Checks are further objects that must be healthy for the set to be ready.
	Checks []object.Ref
	// Fresh says that the set has yet to be ready with this input. It then waits for its dependencies
	// even with nothing to write, so that their order passes through it.
	Fresh bool
	// Paused is Suspended for the set alone: the add-ons among its members go on as they are stored.
	Paused bool
	// Unfinished, if set, says why the set is not ready even once all its members are.
	Unfinished error
	// SkipReadiness lets members start once what they depend on is applied.
	SkipReadiness bool
	// Hold, if set, keeps the set from writing its members, and says why. Pruning goes on.
	Hold error
	// Gated lets Hold and the set's dependencies keep it unready even when it has nothing to write. So
	// an order carries through a set that a revision does not change.
	Gated bool
	// Amend, if set, returns a merge patch for an object that the set owns, or nil. It is sent before
	// anything is deleted, and also while the set is suspended or cannot be built.
	Amend func(Member) any

	// Files is set by JudgeFiles.
	Files *manifest.Verdict
}

// KnownSecrets returns what can be told of an add-on's secrets without rendering anything: those that
// its front end read, those that its set put into its object, and those among its values.
func (u *Unit) KnownSecrets(o *object.Object) *release.Secrets {
	found := &release.Secrets{}
	if u != nil && u.Release != nil {
		found = u.Release.Secrets()
	}
	if u != nil {
		found.Texts = append(found.Texts, u.Secrets...)
	}
	if o != nil {
		found.Texts, found.Public = append(found.Texts, secret.Texts(o)...), append(found.Public, o.Name, o.Namespace)
	}
	return found
}
