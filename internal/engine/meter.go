package engine

import (
	"time"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// Meter is told of work that leaves no trace in a Snapshot. It is called from many goroutines, and must not block.
type Meter interface {
	// Passed follows each pass over an add-on.
	Passed(ref object.Ref, took time.Duration)
	// Acted follows each Helm action.
	Acted(ref object.Ref, step release.Step, took time.Duration, err error)
	// Repaired follows each repair of a drifted object.
	Repaired(ref object.Ref)
}

type noMeter struct{}

func (noMeter) Passed(object.Ref, time.Duration)                     {}
func (noMeter) Acted(object.Ref, release.Step, time.Duration, error) {}
func (noMeter) Repaired(object.Ref)                                  {}
