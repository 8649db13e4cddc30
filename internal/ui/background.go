package ui

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/keelson-dev/keelson/internal/fault"
)

const (
	// readStands is how long a result is served before it is read again, and readKept how long an unused one is kept.
	readStands, readKept = 5 * time.Second, time.Minute
	readTimeout          = 30 * time.Second
)

// reading is the last result of a read from the cluster.
type reading[T any] struct {
	Value T `json:"value"`
	// Pending is set until there is a result, and Problem says why that is incomplete.
	Pending bool   `json:"pending,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// background reads from the cluster without holding up a request. A browser has six connections for all
// its tabs, so a few slow answers would freeze every one of them. The zero value is ready for use.
type background[T any] struct {
	mu    sync.Mutex
	reads map[string]*backgroundRead[T]
}

type backgroundRead[T any] struct {
	last    reading[T]
	ended   time.Time
	running bool
}

// get returns the last result for a key at once, and starts to read again if that is old.
func (b *background[T]) get(key string, lost bool, read func(context.Context) (T, error)) reading[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lost {
		if r := b.reads[key]; r != nil && !r.last.Pending && r.last.Problem == "" {
			return r.last
		}
		return reading[T]{Problem: "lost connection to the cluster"}
	}
	maps.DeleteFunc(b.reads, func(_ string, r *backgroundRead[T]) bool { return !r.running && time.Since(r.ended) > readKept })
	if b.reads == nil {
		b.reads = map[string]*backgroundRead[T]{}
	}
	r := b.reads[key]
	if r == nil {
		r = &backgroundRead[T]{last: reading[T]{Pending: true}}
		b.reads[key] = r
	}
	if !r.running && time.Since(r.ended) > readStands {
		r.running = true
		go b.run(r, read)
	}
	return r.last
}

func (b *background[T]) run(r *backgroundRead[T], read func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var result reading[T]
	err := fault.Survive(func() (err error) {
		result.Value, err = read(ctx)
		return err
	})
	if err != nil {
		result.Problem = err.Error()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	r.last, r.ended, r.running = result, time.Now(), false
}
