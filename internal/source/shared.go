package source

import (
	"context"
	"sync"
	"time"
)

// shared runs one job per key however many callers ask at once. The job
// outlives the caller that started it, and is cancelled when the last one leaves.
type shared[T any] struct {
	keep time.Duration // how long a successful result serves later callers

	mu   sync.Mutex
	jobs map[string]*job[T]
}

type job[T any] struct {
	done    chan struct{}
	cancel  context.CancelFunc
	waiters int
	ended   bool

	result T
	err    error
}

func (s *shared[T]) do(ctx context.Context, key string, run func(context.Context) (T, error)) (T, error) {
	j := s.join(ctx, key, run)
	select {
	case <-j.done:
		return j.result, j.err
	case <-ctx.Done():
		s.leave(key, j)
		var none T
		return none, interrupted(ctx)
	}
}

// expire drops a kept result, so that the next caller runs the job again.
func (s *shared[T]) expire(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[key]; j != nil && j.ended {
		delete(s.jobs, key)
	}
}

func (s *shared[T]) join(ctx context.Context, key string, run func(context.Context) (T, error)) *job[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.jobs[key]
	if j == nil {
		j = &job[T]{done: make(chan struct{})}
		ctx, j.cancel = context.WithCancel(context.WithoutCancel(ctx))
		if s.jobs == nil {
			s.jobs = map[string]*job[T]{}
		}
		s.jobs[key] = j
		go func() {
			j.result, j.err = guarded(ctx, run)
			s.end(key, j)
		}()
	}
	j.waiters++
	return j
}

func (s *shared[T]) leave(key string, j *job[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.waiters--; j.waiters == 0 && !j.ended {
		j.cancel()
		delete(s.jobs, key)
	}
}

func (s *shared[T]) end(key string, j *job[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.ended = true
	j.cancel()
	close(j.done)
	if s.jobs[key] != j {
		return
	}
	if j.err != nil || s.keep == 0 {
		delete(s.jobs, key)
		return
	}
	// The timer holds only the channel, so that an expired result is freed at once.
	done := j.done
	time.AfterFunc(s.keep, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if kept := s.jobs[key]; kept != nil && kept.done == done {
			delete(s.jobs, key)
		}
	})
}

// guarded turns a panic into an error. Jobs parse what servers send, on a
// goroutine where no caller could recover.
func guarded[T any](ctx context.Context, run func(context.Context) (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fail(0, "the content could not be read: %v", cause)
		}
	}()
	return run(ctx)
}
