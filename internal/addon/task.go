package addon

import (
	"context"
	"time"

	"github.com/keelson-dev/keelson/internal/cluster"
)

// A Task is the work of an add-on that installs nothing in this cluster. It is called in each reconcile
// that may write, and says where the work stands. What takes long it starts with Host.Go.
type Task func(ctx context.Context, host Host) (Status, error)

// Host is what the engine lends to a Task.
type Host struct {
	// View starts another reconcile when anything that was read through it changes.
	View *cluster.View
	// Wake starts another reconcile, and may be called from any goroutine. WakeAt is for the Task itself.
	Wake   func()
	WakeAt func(time.Time)
	// Go runs work until it returns or is cancelled, or until the add-on is suspended or deleted.
	Go func(work func(context.Context)) context.CancelFunc
	// Memory is the Task's own. It is cleared when the engine ends what Go started.
	Memory *any
}
