package cluster

import (
	"context"
	"net/http"
)

// maxInFlight bounds the requests under way at once. It takes the place of client-go's rate
// limit: a fast server is used fully, and a slow one slows Keelson down.
const maxInFlight = 64

type fenceKey struct{}

// WithFence returns a context under which no write is sent while check fails. That also holds for
// work that goes on after the context has been cancelled.
func WithFence(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, check)
}

// guardedTransport is the one way out for every request to a cluster.
type guardedTransport struct {
	next  http.RoundTripper
	slots chan struct{}
}

// RoundTrip holds a slot until the response's headers arrive, so an open watch holds none.
func (t *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if check, fenced := ctx.Value(fenceKey{}).(func() error); fenced && request.Method != http.MethodGet {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(request)
}
