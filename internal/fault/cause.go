package fault

import (
	"errors"
	"slices"

	"github.com/keelson-dev/keelson/internal/object"
)

// CauseType is the sort of a root cause. Its values are stored, and are the `cause` of `keelson why`.
type CauseType string

// The sorts of root cause. Each comment names what the Cause holds besides its type.
const (
	ImagePull          CauseType = "ImagePull"
	OutOfMemory        CauseType = "OutOfMemory"
	CrashLoop          CauseType = "CrashLoop"       // The pod, and the container as Detail.
	ContainerFailed    CauseType = "ContainerFailed" // The pod, and the container as Detail.
	Unschedulable      CauseType = "Unschedulable"
	PodSecurity        CauseType = "PodSecurity"
	Quota              CauseType = "Quota"             // The ResourceQuota's name as Detail.
	PodsRefused        CauseType = "PodsRefused"       // A controller cannot create its pods, for a reason of no other sort.
	Paused             CauseType = "Paused"            // The Deployment.
	Finalizer          CauseType = "Finalizer"         // The object that is being deleted.
	MissingSecret      CauseType = "MissingSecret"     // The Secret.
	MissingConfigMap   CauseType = "MissingConfigMap"  // The ConfigMap.
	MissingNamespace   CauseType = "MissingNamespace"  // The Namespace.
	MissingCRD         CauseType = "MissingCRD"        // The kind as Detail, if its objects may be left out.
	MissingDependency  CauseType = "MissingDependency" // The object, or else the reference as Detail.
	Webhook            CauseType = "Webhook"
	APIService         CauseType = "APIService"    // The APIService.
	FieldConflict      CauseType = "FieldConflict" // The other field manager as Detail.
	Immutable          CauseType = "Immutable"
	Hook               CauseType = "Hook" // The hook's Job or pod.
	SourceRefused      CauseType = "SourceRefused"
	SourceUnreachable  CauseType = "SourceUnreachable"
	ClusterUnreachable CauseType = "ClusterUnreachable"
	Held               CauseType = "Held"       // The layer.
	Suspended          CauseType = "Suspended"  // The suspended add-on, and as Detail its field, unless `keelson suspend` did it.
	RolledBack         CauseType = "RolledBack" // The add-on that `keelson rollback` holds.
	Unmanaged          CauseType = "Unmanaged"  // The add-on or object that a mark keeps from being updated.
	Gone               CauseType = "Gone"       // As Detail, how to have the object restored.
	DataLoss           CauseType = "DataLoss"
	ReadyExpr          CauseType = "ReadyExpr" // The dependency.
	Cycle              CauseType = "Cycle"
	NoOperator         CauseType = "NoOperator"
	AwaitingApproval   CauseType = "AwaitingApproval" // The wave as Detail.
	Halted             CauseType = "Halted"           // As Detail a failed cluster, if it is a context of the kubeconfig.
	ClusterFailed      CauseType = "ClusterFailed"    // The same, in a Rollout that has not halted.
)

// Cause is the root cause of an error or of an unhealthy object, as data. It is the same for every
// API, where a Reason is one API's word for the step that failed. The zero value means unknown.
type Cause struct {
	Type   CauseType  `json:"type"`
	Object object.Ref `json:"object,omitzero"`
	Detail string     `json:"detail,omitempty"`
	// In is the add-on's own object that is not healthy, if that is the trouble.
	In object.Ref `json:"in,omitzero"`
	// Undone says that the revision which had the cause was rolled back or uninstalled, so its pods are gone.
	Undone bool `json:"undone,omitempty"`
	// Expires says that Object is deleted once it has failed, by a Job's TTL or a hook's delete policy.
	Expires bool `json:"expires,omitempty"`
}

// KeepsPodsDown reports whether the cause was found in a workload, and is none that a healthy rollout
// passes through, as it does a webhook that has no endpoints yet.
func (c Cause) KeepsPodsDown() bool {
	return c.In != (object.Ref{}) && slices.Contains([]CauseType{
		ImagePull, OutOfMemory, CrashLoop, ContainerFailed, Unschedulable, PodSecurity, Quota, PodsRefused, MissingSecret, MissingConfigMap,
	}, c.Type)
}

// Missing is the cause of a wait for an object that does not exist.
func Missing(ref object.Ref) Cause {
	switch ref.GroupKind() {
	case object.Secret:
		return Cause{Type: MissingSecret, Object: ref}
	case object.ConfigMap:
		return Cause{Type: MissingConfigMap, Object: ref}
	case object.Namespace:
		return Cause{Type: MissingNamespace, Object: ref}
	}
	return Cause{Type: MissingDependency, Object: ref}
}

// WaitForMissing reports a wait for an object that does not exist.
func WaitForMissing(ref object.Ref) error {
	return WithCause(Missing(ref), Waitf("waits for %s, which does not exist", ref))
}

// Redacted returns the cause with its names passed through redact, since a name may come from a secret value.
func (c Cause) Redacted(redact func(string) string) Cause {
	for _, text := range []*string{&c.Object.Namespace, &c.Object.Name, &c.Detail, &c.In.Namespace, &c.In.Name} {
		if *text != "" {
			*text = redact(*text)
		}
	}
	return c
}

// Caused is an error that knows its root cause.
type Caused interface {
	error
	RootCause() Cause
}

type causeError struct {
	error
	cause Cause
}

func (e *causeError) Unwrap() error    { return e.error }
func (e *causeError) RootCause() Cause { return e.cause }

// WithCause attaches a root cause to err. A cause that err has already is the deeper one, and stays.
func WithCause(cause Cause, err error) error {
	if err == nil || cause.Type == "" || CauseOf(err).Type != "" {
		return err
	}
	return &causeError{err, cause}
}

// CauseOf returns the root cause that was attached to err, or that the API server's status in it gives.
func CauseOf(err error) Cause {
	if caused, ok := errors.AsType[Caused](err); ok && caused.RootCause().Type != "" {
		return caused.RootCause()
	}
	return causeInStatus(err)
}
