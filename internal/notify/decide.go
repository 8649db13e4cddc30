package notify

import (
	"time"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

// verdict is whether something works. The zero value is for what is on its way, or waits for another add-on.
type verdict int

const (
	undecided verdict = iota
	working
	failing
	// progressing is for what is applied and not healthy, with no known cause. It fails after progressDeadline.
	progressing
)

// facts are what one scan finds of an add-on.
type facts struct {
	verdict verdict
	// delay is how long a failure must last to cause an event.
	delay time.Duration
	// unhealthy says that it is a failure of pods, which may come up for a moment between two crashes.
	unhealthy bool
	// attempt identifies what the add-on is asked to install, and content what it has installed.
	attempt, content string
	// old says that it was ready before there was a destination, or before Keelson served it.
	old bool
	// commit identifies the revision of a Kustomization, and commitVerdict is what Flux's conditions say of that.
	commit        string
	commitVerdict verdict
}

// notified is what past events have said of an add-on.
type notified struct {
	// Ready is the last content that was ready, and Failed the attempt whose failure has not ended.
	Ready     string `json:"ready,omitempty"`
	Failed    string `json:"failed,omitempty"`
	Unhealthy bool   `json:"unhealthy,omitempty"`
	// Commit is the last revision that got a status.
	Commit       string `json:"commit,omitempty"`
	CommitFailed bool   `json:"commitFailed,omitempty"`
}

// dueEvent is the sort of an event that is to be sent.
type dueEvent struct {
	kind         keelsonv1.EventType
	commitStatus bool
}

// recoveryDelay is how long pods that failed must work, with nothing changed, to count as recovered.
const recoveryDelay = 10 * time.Second

// progressDeadline is the default of a Deployment's progressDeadlineSeconds.
const progressDeadline = 10 * time.Minute

// decide returns the events that are due for facts which have lasted for a time, and what has been notified then.
// If more is due should the facts last longer, wait is how much longer.
func decide(known notified, f facts, lasted time.Duration) (due []dueEvent, next notified, wait time.Duration) {
	if f.verdict == progressing && lasted >= progressDeadline {
		f.verdict = failing
	} else if f.verdict == progressing && known.Failed != f.attempt {
		wait = progressDeadline - lasted
	}
	switch {
	case f.verdict == failing && known.Failed != f.attempt:
		if lasted < f.delay {
			return nil, known, f.delay - lasted
		}
		// notification-controller sets a commit's status from any error.
		known.Failed, known.Unhealthy, known.Commit, known.CommitFailed = f.attempt, f.unhealthy, f.commit, f.commit != ""
		return []dueEvent{{kind: keelsonv1.EventFailed}}, known, 0
	case f.verdict == working && known.Failed != "":
		if known.Unhealthy && known.Failed == f.attempt && lasted < recoveryDelay {
			return nil, known, recoveryDelay - lasted
		}
		due = append(due, dueEvent{kind: keelsonv1.EventRecovered})
		known.Ready, known.Failed, known.Unhealthy = f.content, "", false
	case f.verdict == working && known.Ready != f.content:
		if known.Ready != "" || !f.old {
			due = append(due, dueEvent{kind: keelsonv1.EventReady})
		}
		known.Ready = f.content
	}
	failed := f.commitVerdict == failing
	switch {
	case f.commitVerdict == undecided || known.Failed == f.attempt || (known.Commit == f.commit && known.CommitFailed == failed):
		return due, known, wait
	case failed:
		due = append(due, dueEvent{keelsonv1.EventFailed, true})
	default:
		due = append(due, dueEvent{keelsonv1.EventReady, true})
	}
	known.Commit, known.CommitFailed = f.commit, failed
	return due, known, wait
}
