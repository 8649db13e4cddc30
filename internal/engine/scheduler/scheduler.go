// Package scheduler runs the reconciles of add-ons: one at a time for each, and all add-ons side by
// side. An add-on has a goroutine only while it is due, so one that is stuck delays no other.
package scheduler

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// PreemptAfter is how long a reconcile may go on once its inputs have changed.
const PreemptAfter = time.Second

// ErrSuperseded is the cause with which work is cancelled that a newer spec makes pointless.
var ErrSuperseded = errors.New("cancelled, because the add-on was changed, suspended or rolled back")

// Worker reconciles one add-on. Its methods are never called at the same time.
type Worker interface {
	Reconcile(ctx context.Context) Result
	// Stop is for the caller of Scheduler.Stop.
	Stop(ctx context.Context)
}

// Result says when the next reconcile is due.
type Result struct {
	// Again, if set, is when to reconcile although nothing has woken the add-on.
	Again time.Time
	// Pause is the least time until the next reconcile, so that several wakes share it.
	Pause time.Duration
}

// Options set up a scheduler.
type Options struct {
	// NewWorker is called, without the scheduler's lock, before an add-on's first reconcile.
	NewWorker func(object.Ref) Worker
	// Limits bounds the reconciles that run at once, for some kinds.
	Limits map[schema.GroupKind]int
	// OnChange is called after each reconcile, and when an add-on has no more to do.
	OnChange func()
}

// Scheduler is safe for concurrent use. It calls nothing while it holds its lock, so its methods
// may be called under any other.
type Scheduler struct {
	options Options
	slots   map[schema.GroupKind]chan struct{}
	loops   sync.WaitGroup

	mu    sync.Mutex
	ctx   context.Context // nil unless it is running
	tasks map[object.Ref]*task
	busy  int
}

type task struct {
	ref object.Ref
	// Guarded by Scheduler.mu.
	due, running bool
	cancel       context.CancelCauseFunc
	// Owned by the task's goroutine.
	worker Worker
	timer  *time.Timer
}

// New returns a scheduler that collects wakes until it is started.
func New(options Options) *Scheduler {
	s := &Scheduler{options: options, slots: map[schema.GroupKind]chan struct{}{}, tasks: map[object.Ref]*task{}}
	for kind, limit := range options.Limits {
		s.slots[kind] = make(chan struct{}, limit)
	}
	return s
}

// Add makes an add-on known, and due.
func (s *Scheduler) Add(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tasks[ref] == nil {
		s.tasks[ref] = &task{ref: ref}
	}
	s.wake(s.tasks[ref])
}

// Remove forgets an add-on. A reconcile that is running goes on, and is its last.
func (s *Scheduler) Remove(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tasks, ref)
}

// Wake asks for a reconcile that starts after this call. It ignores an add-on that is not known.
func (s *Scheduler) Wake(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tasks[ref]; t != nil {
		s.wake(t)
	}
}

// Preempt is Wake, and cancels a reconcile that is still running after PreemptAfter.
func (s *Scheduler) Preempt(ref object.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tasks[ref]
	if t == nil {
		return
	}
	if cancel := t.cancel; cancel != nil {
		t.cancel = nil
		time.AfterFunc(PreemptAfter, func() { cancel(ErrSuperseded) })
	}
	s.wake(t)
}

// Busy reports whether any reconcile is running or due. It is also true unless the scheduler is running.
func (s *Scheduler) Busy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx == nil || s.busy > 0
}

// Start runs what is due, under ctx.
func (s *Scheduler) Start(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx = ctx
	for _, t := range s.tasks {
		s.wake(t)
	}
}

// Stop starts no further reconcile, and waits for those that run. It returns the workers, for the
// caller to stop.
func (s *Scheduler) Stop() []Worker {
	s.mu.Lock()
	s.ctx = nil
	s.mu.Unlock()
	s.loops.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	var workers []Worker
	for _, t := range s.tasks {
		t.stopTimer()
		if t.worker != nil {
			workers = append(workers, t.worker)
		}
	}
	return workers
}

func (s *Scheduler) wake(t *task) {
	t.due = true
	if !t.running && s.ctx != nil {
		t.running = true
		s.busy++
		s.loops.Go(func() { s.loop(t) })
	}
}

func (s *Scheduler) loop(t *task) {
	defer s.options.OnChange()
	if slots := s.slots[t.ref.GroupKind()]; slots != nil {
		slots <- struct{}{}
		defer func() { <-slots }()
	}
	for ctx, cancel := s.next(t); ctx != nil; ctx, cancel = s.next(t) {
		if t.worker == nil {
			t.worker = s.options.NewWorker(t.ref)
		}
		result := t.worker.Reconcile(ctx)
		cancel(nil)
		s.options.OnChange()
		t.stopTimer()
		if !result.Again.IsZero() {
			t.timer = time.AfterFunc(time.Until(result.Again), func() { s.Wake(t.ref) })
		}
		time.Sleep(result.Pause)
	}
}

// next returns the context of the task's next reconcile, or nil when its goroutine is to end.
func (s *Scheduler) next(t *task) (context.Context, context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !t.due || s.ctx == nil || s.tasks[t.ref] != t {
		t.running, t.cancel = false, nil
		s.busy--
		return nil, nil
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	t.due, t.cancel = false, cancel
	return ctx, cancel
}

func (t *task) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
	}
}
