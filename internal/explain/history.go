package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/release"
)

// History is what has happened to an add-on, the oldest first.
type History struct {
	// Revisions are those that its Helm release keeps, if it has one.
	Revisions []Revision `json:"revisions"`
	// Events last as long as the cluster keeps them, an hour by default.
	Events []Event `json:"events"`
}

// Revision is one revision of a Helm release.
type Revision struct {
	Number       int       `json:"revision"`
	Time         time.Time `json:"time"`
	Status       string    `json:"status"`
	Chart        string    `json:"chart"`
	ChartVersion string    `json:"chartVersion"`
	AppVersion   string    `json:"appVersion,omitempty"`
	Description  string    `json:"description"`
}

// Event is a Kubernetes event on the add-on's object.
type Event struct {
	Time    time.Time `json:"time"`
	Warning bool      `json:"warning,omitempty"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// HistoryOf reads the history of an add-on.
func HistoryOf(ctx context.Context, c *cluster.Cluster, row engine.Row) (History, error) {
	history := History{Revisions: []Revision{}, Events: []Event{}}
	if row.Release != nil {
		revisions, err := release.History(ctx, row.Release.Cluster, row.Release.Spec)
		if err != nil {
			return history, err
		}
		for _, r := range revisions {
			history.Revisions = append(history.Revisions, Revision{r.Number, r.LastDeployed, r.Status.String(), r.ChartName, r.ChartVersion, r.AppVersion, r.Description})
		}
	}
	if row.Object == nil {
		return history, nil
	}
	events, err := c.Typed.CoreV1().Events(cmp.Or(row.Ref.Namespace, metav1.NamespaceDefault)).
		List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(row.Object.UID)})
	if err != nil {
		return history, fmt.Errorf("read the events of %s: %w", row.Ref, err)
	}
	for _, event := range events.Items {
		when := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
		history.Events = append(history.Events, Event{when, event.Type == corev1.EventTypeWarning, event.Reason, event.Message})
	}
	slices.SortStableFunc(history.Events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return history, nil
}
