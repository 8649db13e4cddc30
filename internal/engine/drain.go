package engine

// Drain lets no further Helm action start, for good. Those under way go on.
func (e *Engine) Drain() {
	e.locked(func(*board) { e.draining = true })
}

// DrainIfIdle reports whether no Helm action is under way, and then lets no further one start. The
// engine can then be stopped without cutting a revision or a hook short.
func (e *Engine) DrainIfIdle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range e.runners {
		if r.action != nil && (r.action.result == nil || r.running) {
			return false
		}
	}
	e.draining = true
	return true
}
