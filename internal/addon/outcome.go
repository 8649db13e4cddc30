package addon

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// State is the one word for where an add-on stands.
type State string

// The states.
const (
	// Checking means that nothing is known yet. It is never written to the cluster.
	Checking State = "Checking"
	// Waiting is for something outside the add-on.
	Waiting State = "Waiting"
	// Applying is an action under way, hooks included.
	Applying State = "Applying"
	// Progressing means applied, and not healthy.
	Progressing State = "Progressing"
	Ready       State = "Ready"
	Failed      State = "Failed"
	Suspended   State = "Suspended"
	Removing    State = "Removing"
	Ignored     State = "Ignored"
)

// Transient reports whether the state is expected to end by itself.
func (s State) Transient() bool {
	return s == Waiting || s == Applying || s == Progressing || s == Removing
}

// Status is what other add-ons need to know of an add-on or a plain object.
type Status struct {
	State State
	// Message completes a sentence that begins with the name.
	Message string
	// Cause is the root cause that Message tells of, if it is of a known sort.
	Cause fault.Cause
	// Applied: the cluster holds what is asked for now. Serving: its webhooks answer as well.
	// ReadyByAPI: its own API calls it ready. Ready: every live object is healthy.
	Applied, Serving, ReadyByAPI, Ready bool
	// Stalled says that it will not get ready without a person's help.
	Stalled bool
}

// About returns the message without the name of its subject.
func (s Status) About(ref object.Ref) string {
	return strings.TrimPrefix(strings.TrimPrefix(s.Message, ref.String()+" "), ref.String()+": ")
}

// AllReady is the status of what is ready in every sense.
var AllReady = Status{State: Ready, Applied: true, Serving: true, ReadyByAPI: true, Ready: true}

// Outcome is what one reconcile of an add-on found.
type Outcome struct {
	Status
	// Reason is the word that the error carried, if any.
	Reason string
	// WaitsFor is the add-on or object that holds this one back, if any.
	WaitsFor object.Ref
	// ServedBy names the controller that serves the add-on, if that is not Keelson.
	ServedBy string
	// Context names the cluster that has the objects, as the add-on's kubeconfig does. It is empty for this one.
	Context string
	// Log holds the last lines of a failing container. It is not for the cluster.
	Log      string
	Warnings []string
	// Drifted lists the objects that differ from their manifests and were not repaired, by names that may be
	// shown. Differences has the same in full.
	Drifted     []object.Ref
	Differences []Difference
	// ValuesFrom lists what a release was built from, and HasSecrets says that the add-on was built with secrets.
	// They tell what to hide of a difference.
	ValuesFrom []object.Ref
	HasSecrets bool

	// Release and Set are set for add-ons of that sort, once the reconcile got far enough.
	Release *ReleaseOutcome
	Set     *SetOutcome
}

// ReleaseOutcome is the state of an add-on's Helm release.
type ReleaseOutcome struct {
	Spec *release.Spec
	// Cluster holds the release, and has the rights of its add-on.
	Cluster *cluster.Cluster
	// Record is nil if there is no release, and is the one from before an action under way.
	Record *release.Record
	// Installed is the release that the spec names, as Record was read.
	Installed release.Installed
	// Failures are those of the unit's request, and never of an earlier one.
	Failures release.FailureCount
	// Step is the action under way, or else the next step.
	Step release.Step
	// Finished is the last action that this process took, and Failure the text of its error.
	Finished release.Step
	Failure  string
	// Job is the one that runs Helm for a release in Job mode, once it exists.
	Job *object.Object
}

// SetOutcome is the state of an add-on's objects.
type SetOutcome struct {
	// Inventory and Applied must be stored, and given back in ObjectSet. Applied is the last revision
	// that was applied in full.
	Inventory []object.Ref
	Applied   string
	// Files is the record of the set's files, which the engine stores itself. It is empty if that is to stay.
	Files   string
	Members []Member
	// Pruning is set while objects are being deleted, and Blocked while the set may not write.
	Pruning, Blocked bool
	// Unawaited is set once a set that skips readiness is applied, so that no command waits for its health.
	Unawaited bool
	// LeftOut tells of objects that are left out without consent, even while the status is about a member.
	LeftOut string
}

// Member is one object of a set.
type Member struct {
	Ref object.Ref
	Status
	// Live is nil if the object does not exist.
	Live *object.Object
	// Addon is set for a member that has a row of its own, and Dropped for one that has left the set.
	Addon, Dropped bool
	Log            string
	// Written is set once the set has nothing more to write to the object, and Checked for one of its Checks.
	Written, Checked bool
	// AppliedBy is the other add-on that applies a Checked object, if one does.
	AppliedBy object.Ref
	// Tenant is set for an add-on that fetches or applies a tenant's own repository.
	Tenant bool
	// PodFailure is set for a workload with a pod that cannot start or keeps failing.
	PodFailure bool
	// Finalizer is that of the member's policy, which only the set removes.
	Finalizer string
	// Foreign is set if whatever serves the object is not this engine.
	Foreign bool
	// Blocked says that the status tells why the set cannot write or delete the object, and Reason
	// is the word for that, if any.
	Blocked bool
	Reason  string
	// WantedBy is the add-on that also wants the object, if that is what blocks it.
	WantedBy object.Ref
	// Deferred is set for a dropped object that stays until another add-on takes it or is mended, and holds nothing up.
	Deferred bool
}
