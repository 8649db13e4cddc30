package notify

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
)

const (
	stateName, stateKey = "keelson-notifications", "state.json"
	stateFormat         = 1
	// largestState keeps it within what a ConfigMap holds.
	largestState = 900 << 10

	// longestQueue and oldestEvent bound what waits for a destination.
	longestQueue = 1000
	oldestEvent  = 24 * time.Hour
)

// state is what outlasts an operator: what has been notified, and what has yet to be delivered.
type state struct {
	Format int `json:"format"`
	// Notified is by a digest of the add-on's UID.
	Notified map[string]notified `json:"notified"`
	// Queue has the oldest event first.
	Queue []*event `json:"queue,omitempty"`
	// Errors says why destinations get nothing, by their names.
	Errors map[string]string `json:"errors,omitempty"`
}

// readState returns an empty state if there is none, and also beside an error.
func readState(ctx context.Context, c *cluster.Cluster) (*state, error) {
	var s state
	stored, err := c.Typed.CoreV1().ConfigMaps(keelsonv1.SystemNamespace).Get(ctx, stateName, metav1.GetOptions{})
	if err == nil {
		record := format.Record{Name: "ConfigMap " + keelsonv1.SystemNamespace + "/" + stateName, Version: stateFormat, Repair: "delete it and restart the operator"}
		err = record.Decode([]byte(stored.Data[stateKey]), &s)
	} else if apierrors.IsNotFound(err) {
		err = nil
	}
	result := &state{Format: stateFormat, Notified: map[string]notified{}, Errors: map[string]string{}}
	if err == nil {
		maps.Copy(result.Notified, s.Notified)
		maps.Copy(result.Errors, s.Errors)
		result.Queue = slices.DeleteFunc(s.Queue, func(e *event) bool { return e == nil })
	}
	return result, err
}

// encode leaves out the oldest events, if need be.
func (s state) encode() string {
	for {
		data, _ := json.Marshal(s) // It holds only strings, and times of this era.
		if len(data) <= largestState || len(s.Queue) == 0 {
			return string(data)
		}
		s.Queue = s.Queue[len(s.Queue)/4+1:]
	}
}

func writeState(ctx context.Context, c *cluster.Cluster, encoded string) error {
	desired := corev1apply.ConfigMap(stateName, keelsonv1.SystemNamespace).WithData(map[string]string{stateKey: encoded})
	_, err := c.Typed.CoreV1().ConfigMaps(keelsonv1.SystemNamespace).Apply(ctx, desired, metav1.ApplyOptions{FieldManager: cluster.ControllerManager, Force: true})
	return err
}

// next returns the oldest event that a destination has yet to get, or nil.
func (s *state) next(destination string) *event {
	if at := slices.IndexFunc(s.Queue, func(e *event) bool { return slices.Contains(e.To, destination) }); at >= 0 {
		return s.Queue[at]
	}
	return nil
}

// trim drops the events that are delivered, and those past the limits. It returns the number of the latter.
func (s *state) trim(now time.Time) (lost int) {
	s.Queue = slices.DeleteFunc(s.Queue, func(e *event) bool { return len(e.To) == 0 })
	waiting := len(s.Queue)
	s.Queue = slices.DeleteFunc(s.Queue, func(e *event) bool { return now.Sub(e.Time) > oldestEvent })
	s.Queue = slices.Delete(s.Queue, 0, max(0, len(s.Queue)-longestQueue))
	return waiting - len(s.Queue)
}
