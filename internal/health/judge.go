// Package health says whether a live object is ready and, if it is not, why.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Result is the health of one object.
type Result struct {
	Ready bool
	// Failed is set when waiting longer will not help, as for a Job that ran out of attempts.
	Failed bool
	// Unconfirmed is set for a failure that the process which acts on the object may know better.
	Unconfirmed bool
	// PodFailure is set by Explain for a pod that has a node, and cannot start or keeps failing.
	PodFailure bool
	// AwaitsAddress is set for a load balancer that lacks only its address, which kstatus does not wait for.
	AwaitsAddress bool
	// Message names the object and the cause; it is empty when the object is ready.
	Message string
	// Note is what a person should know of an object that is ready.
	Note string
	// Cause is the root cause that Message tells of, if it is of a known sort.
	Cause fault.Cause
	// Log holds the last lines of the failing container, if there are any.
	Log string
}

var ready = Result{Ready: true}

func unready(ref object.Ref, format string, args ...any) Result {
	return Result{Message: ref.String() + " " + fmt.Sprintf(format, args...)}
}

// Stalls reports whether the object needs a person.
func (r Result) Stalls() bool { return r.Failed && !r.Unconfirmed }

func (r Result) because(cause fault.Cause) Result {
	r.Cause = cause
	return r
}

// Err returns the message of an object that is not ready, with its cause and its log.
func (r Result) Err() error {
	return fault.WithLog(fault.WithCause(r.Cause, errors.New(r.Message)), r.Log)
}

// Missing is the result for an object that should exist and does not.
func Missing(ref object.Ref) Result { return unready(ref, "does not exist") }

// Compute reads readiness from the object alone. It follows the conventions of kstatus, as Helm and
// Flux do, except that a Job must complete, an APIService must be available, and under OnDelete ready pods decide.
func Compute(o *object.Object) Result {
	ref, u := o.Ref(), withConventionalStatus(o)
	switch {
	case o.Deleting():
		return judgeDeletion(o)
	case ref.GroupKind() == object.Job:
		return judgeJob(ref, u)
	case ref.GroupKind() == object.Pod && text(u, "status", "phase") == "Failed":
		return failed(unready(ref, "failed"))
	case ref.GroupKind() == object.APIService:
		if available := condition(u, "Available"); available.Status != "True" {
			return unready(ref, "is not available%s", after(available.Message)).because(fault.Cause{Type: fault.APIService, Object: ref})
		}
		return ready
	}
	result, err := status.Compute(u)
	switch {
	case err != nil:
		return unready(ref, "has a status that cannot be read: %v", err)
	case ref.Group == "apps":
		return rolloutOf(u).judge(ref, result.Status == status.CurrentStatus)
	case result.Status == status.CurrentStatus, isStatic(o):
		return ready
	default:
		return unready(ref, "is not ready%s", after(result.Message)).because(fault.CauseInText(result.Message))
	}
}

// ComputeHook says whether a Helm hook has run: a Job or a pod must succeed, and anything else
// only has to exist.
func ComputeHook(o *object.Object) Result {
	switch o.Ref().GroupKind() {
	case object.Job:
		return Compute(o)
	case object.Pod:
		switch text(o.ToUnstructured(), "status", "phase") {
		case "Succeeded":
			return ready
		case "Failed":
			return Compute(o)
		}
		return unready(o.Ref(), "has not finished")
	}
	return ready
}

func judgeJob(ref object.Ref, u *unstructured.Unstructured) Result {
	if failure := condition(u, "Failed"); failure.Status == "True" {
		return failed(unready(ref, "failed%s", after(cmp.Or(failure.Message, failure.Reason))))
	}
	if condition(u, "Complete").Status == "True" || condition(u, "Suspended").Status == "True" {
		return ready
	}
	return unready(ref, "has not finished")
}

func judgeDeletion(o *object.Object) Result {
	held := heldBy(o)
	result := unready(o.Ref(), "is being deleted%s", held)
	if held != "" {
		result.Cause = fault.Cause{Type: fault.Finalizer, Object: o.Ref()}
	}
	return result
}

func heldBy(o *object.Object) string {
	if o.Ref().GroupKind() == object.Namespace {
		u := o.ToUnstructured()
		for _, kind := range []string{"NamespaceDeletionDiscoveryFailure", "NamespaceFinalizersRemaining", "NamespaceContentRemaining"} {
			if held := condition(u, kind); held.Status == "True" {
				return after(held.Message)
			}
		}
	}
	if len(o.Finalizers) == 0 {
		return ""
	}
	return ", held by finalizer " + strings.Join(o.Finalizers, ", ")
}

func failed(v Result) Result {
	v.Failed = true
	return v
}

func condition(u *unstructured.Unstructured, kind string) status.BasicCondition {
	if parsed, err := status.GetObjectWithConditions(u.Object); err == nil {
		for _, c := range parsed.Status.Conditions {
			if c.Type == kind {
				return c
			}
		}
	}
	return status.BasicCondition{}
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}

// after appends a detail to a message, if there is one.
func after(detail string) string {
	if detail = strings.TrimSpace(detail); detail == "" {
		return ""
	}
	return ": " + detail
}
