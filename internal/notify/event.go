// Package notify tells people what becomes of add-ons. It turns an operator's snapshots into one stream of
// events, and delivers that to Flux's notification-controller and to the destinations of ClusterSettings.
package notify

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// event is a change of an add-on, in the form in which it is queued and stored.
type event struct {
	Type keelsonv1.EventType `json:"type"`
	// CommitStatus marks an event that only sets the status of a commit.
	CommitStatus bool `json:"commitStatus,omitempty"`
	// CauseUnselected makes that an ordinary error to Flux, since no Alert selects the add-on that has the cause.
	CauseUnselected bool                   `json:"causeUnselected,omitempty"`
	Object          corev1.ObjectReference `json:"object"`
	Time            time.Time              `json:"time"`
	// Reason is the word of the add-on's own API.
	Reason string `json:"reason"`
	// Message does not name the add-on. Next is the step to take.
	Message  string `json:"message"`
	Next     string `json:"next,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Metadata has Flux's other keys, without their prefix. Annotations are those of the add-on that are meant for events.
	Metadata    map[string]string `json:"metadata,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// To names the destinations that have yet to get it.
	To []string `json:"to"`
}

func (e *event) ref() object.Ref {
	return object.NewRef(e.Object.GroupVersionKind().GroupKind(), e.Object.Namespace, e.Object.Name)
}
