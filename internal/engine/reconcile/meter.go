package reconcile

import (
	"time"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Meter is told of work that leaves no trace in a Snapshot. It is called from many goroutines, and must not block.
type Meter interface {
	// Reconciled follows each reconcile over an add-on.
	Reconciled(ref object.Ref, took time.Duration)
	// Acted follows each Helm action.
	Acted(ref object.Ref, step release.Step, took time.Duration, err error)
	// Repaired follows each repair of a drifted object.
	Repaired(ref object.Ref)
}

// NoMeter measures nothing.
type NoMeter struct{}

// Reconciled implements Meter.
func (NoMeter) Reconciled(object.Ref, time.Duration) {}

// Acted implements Meter.
func (NoMeter) Acted(object.Ref, release.Step, time.Duration, error) {}

// Repaired implements Meter.
func (NoMeter) Repaired(object.Ref) {}
