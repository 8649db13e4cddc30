package flux

import (
	"context"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// shortestInterval keeps an interval of zero from becoming a busy loop.
	shortestInterval = 100 * time.Millisecond
	// failureTTL outlasts the reconcile that follows the report of a failure. The engine's back-off
	// decides when the next attempt is made.
	failureTTL = time.Second
)

// Poll remembers when a server was last asked, so that only an interval or a new request asks again.
type Poll struct {
	request string
	due     time.Time
	err     error
}

// Do calls ask unless its last answer to this request is still valid, and returns that answer's error.
func (p *Poll) Do(ctx context.Context, request string, interval time.Duration, ask func() error) error {
	if p.request == request && time.Now().Before(p.due) {
		return p.err
	}
	err := ask()
	if ctx.Err() != nil {
		return err
	}
	if err != nil {
		interval = min(interval, failureTTL)
	}
	*p = Poll{request: request, due: time.Now().Add(max(interval, shortestInterval)), err: err}
	return err
}

// Recheck returns how long a good answer stays valid, or zero if there is none.
func (p *Poll) Recheck() time.Duration {
	if p.request == "" || p.err != nil {
		return 0
	}
	return max(time.Until(p.due), time.Millisecond)
}

// Requested changes whenever a person asks for an object to be looked at now, and with the bundle that it is from.
func Requested(o *object.Object) string {
	return object.Digest(o.Annotations[meta.ReconcileRequestAnnotation], o.Annotations[keelsonv1.AnnotationRetry], o.Annotations[keelsonv1.AnnotationBundle])
}
