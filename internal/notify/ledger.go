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
	ledgerName, ledgerKey = "keelson-notifications", "ledger.json"
	ledgerFormat          = 1
	// largestLedger keeps it within what a ConfigMap holds.
	largestLedger = 900 << 10

	// longestQueue and oldestEvent bound what waits for a destination.
	longestQueue = 1000
	oldestEvent  = 24 * time.Hour
)

// ledger is what outlasts an operator: what has been told, and what has yet to be delivered.
type ledger struct {
	Format int `json:"format"`
	// Told is by a digest of the add-on's UID.
	Told map[string]told `json:"told"`
	// Queue has the oldest event first.
	Queue []*event `json:"queue,omitempty"`
	// Troubles says why destinations get nothing, by their names.
	Troubles map[string]string `json:"troubles,omitempty"`
}

// readLedger returns an empty ledger if there is none, and also beside an error.
func readLedger(ctx context.Context, c *cluster.Cluster) (*ledger, error) {
	var l ledger
	stored, err := c.Typed.CoreV1().ConfigMaps(keelsonv1.SystemNamespace).Get(ctx, ledgerName, metav1.GetOptions{})
	if err == nil {
		record := format.Record{Name: "ConfigMap " + keelsonv1.SystemNamespace + "/" + ledgerName, Version: ledgerFormat, Repair: "delete it and restart the operator"}
		err = record.Decode([]byte(stored.Data[ledgerKey]), &l)
	} else if apierrors.IsNotFound(err) {
		err = nil
	}
	result := &ledger{Format: ledgerFormat, Told: map[string]told{}, Troubles: map[string]string{}}
	if err == nil {
		maps.Copy(result.Told, l.Told)
		maps.Copy(result.Troubles, l.Troubles)
		result.Queue = slices.DeleteFunc(l.Queue, func(e *event) bool { return e == nil })
	}
	return result, err
}

// encode leaves out the oldest events, if need be.
func (l ledger) encode() string {
	for {
		data, _ := json.Marshal(l) // It holds only strings, and times of this era.
		if len(data) <= largestLedger || len(l.Queue) == 0 {
			return string(data)
		}
		l.Queue = l.Queue[len(l.Queue)/4+1:]
	}
}

func writeLedger(ctx context.Context, c *cluster.Cluster, encoded string) error {
	desired := corev1apply.ConfigMap(ledgerName, keelsonv1.SystemNamespace).WithData(map[string]string{ledgerKey: encoded})
	_, err := c.Typed.CoreV1().ConfigMaps(keelsonv1.SystemNamespace).Apply(ctx, desired, metav1.ApplyOptions{FieldManager: cluster.ControllerManager, Force: true})
	return err
}

// next returns the oldest event that a destination has yet to get, or nil.
func (l *ledger) next(destination string) *event {
	if at := slices.IndexFunc(l.Queue, func(e *event) bool { return slices.Contains(e.To, destination) }); at >= 0 {
		return l.Queue[at]
	}
	return nil
}

// trim drops the events that are delivered, and those past the limits. It returns the number of the latter.
func (l *ledger) trim(now time.Time) (lost int) {
	l.Queue = slices.DeleteFunc(l.Queue, func(e *event) bool { return len(e.To) == 0 })
	waiting := len(l.Queue)
	l.Queue = slices.DeleteFunc(l.Queue, func(e *event) bool { return now.Sub(e.Time) > oldestEvent })
	l.Queue = slices.Delete(l.Queue, 0, max(0, len(l.Queue)-longestQueue))
	return waiting - len(l.Queue)
}
