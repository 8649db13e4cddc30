package registry

import (
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// Handle is the registry as one reconcile of one add-on uses it. What it reads wakes that add-on
// when it changes.
type Handle struct {
	registry *Registry
	ref      object.Ref
	// Version counts the changes of the add-on's inputs up to the start of the reconcile.
	Version int
	// Planned is the manifest that a set is about to write in place of the add-on's object, or nil.
	Planned *object.Object
	InScope bool
	site    string
	// settled is set once the reconcile has no more declarations to wait for.
	settled bool
}

// Begin starts a reconcile. The add-on's inputs must be read after this call.
func (r *Registry) Begin(ref object.Ref) *Handle {
	defer r.lock()()
	e := r.at(ref)
	return &Handle{registry: r, ref: ref, Version: e.version, Planned: e.planned, InScope: r.inScope(ref), site: e.Site}
}

// Current reports whether the add-on's inputs are still those that the reconcile began with.
func (h *Handle) Current() bool {
	defer h.registry.lock()()
	return h.current()
}

func (h *Handle) current() bool { return h.registry.at(h.ref).version == h.Version }

func (h *Handle) subscribe(topics ...topic) { h.registry.subscribe(h.ref, topics...) }

// NotDeleting withdraws an earlier declaration's Deleting, for an object that has been made again.
func (h *Handle) NotDeleting() {
	defer h.registry.lock()()
	h.registry.ensure(h.ref).Deleting = false
}

// Finish publishes the outcome of the reconcile, and returns the one before.
func (h *Handle) Finish(outcome addon.Outcome, stored *object.Object, observed bool) (previous addon.Outcome) {
	r := h.registry
	defer r.lock()()
	r.setStatus(h.ref, outcome.Status, !h.current())
	e := r.ensure(h.ref)
	previous = e.outcome
	e.outcome, e.stored, e.observed = outcome, stored, observed
	return previous
}

// Leave forgets an add-on whose object is gone, unless that has changed meanwhile.
func (h *Handle) Leave() (left bool) {
	r := h.registry
	defer r.lock()()
	if !h.current() {
		return false
	}
	h.dismissAll()
	r.options.Scheduler.Remove(h.ref)
	r.ensure(h.ref).addon = false
	r.remove(h.ref)
	return true
}

// Status returns that of an add-on or a member, as its dependants may rely on it.
func (h *Handle) Status(ref object.Ref) addon.Status {
	defer h.registry.lock()()
	return h.status(ref)
}

// StatusAt is Status for a caller that has seen the add-on's object, which may be nil. The caller's watch
// can be ahead of the add-on's own, and the status of an earlier generation says nothing of a later one.
func (h *Handle) StatusAt(ref object.Ref, seen *object.Object) addon.Status {
	defer h.registry.lock()()
	status, stored := h.status(ref), h.registry.at(ref).stored
	if seen != nil && stored != nil && seen.UID == stored.UID && seen.Generation > stored.Generation {
		return absent.status
	}
	return status
}

func (h *Handle) status(ref object.Ref) addon.Status {
	e := h.registry.at(ref)
	if ref != h.ref && (e.addon || e.parent != h.ref) { // A set knows when it changes its own members.
		h.subscribe(onStatus(ref))
	}
	switch {
	case e.stale:
		return absent.status
	case e.planned != nil && e.status.Applied:
		return addon.NotApplied
	}
	return e.status
}

func (r *Registry) setStatus(ref object.Ref, status addon.Status, stale bool) {
	e := r.ensure(ref)
	if e.status != status || e.stale != stale {
		e.status, e.stale = status, stale
		r.notify(onStatus(ref))
	}
}

// Exists reports whether an add-on is known.
func (h *Handle) Exists(ref object.Ref) bool {
	defer h.registry.lock()()
	return h.registry.at(ref).addon
}

// Last returns the stored objects and the messages of those of the refs that are add-ons, as of their
// last reconciles.
func (h *Handle) Last(refs []object.Ref) (stored []*object.Object, messages []string) {
	defer h.registry.lock()()
	for _, ref := range refs {
		if e := h.registry.at(ref); e.addon {
			stored, messages = append(stored, e.stored), append(messages, e.status.Message)
		}
	}
	return stored, messages
}
