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
)

// facts are what one look at an add-on finds.
type facts struct {
	verdict verdict
	// hold is how long a failure must last to be told.
	hold time.Duration
	// unhealthy says that it is a failure of pods, which may come up for a moment between two crashes.
	unhealthy bool
	// attempt identifies what the add-on is asked to install, and content what it has installed.
	attempt, content string
	// old says that it was ready before anybody was to be told.
	old bool
	// commit identifies the revision of a Kustomization, and commitVerdict is what Flux's conditions say of that.
	commit        string
	commitVerdict verdict
}

// told is what people know of an add-on.
type told struct {
	// Ready is the last content that was ready, and Failed the attempt whose failure has not ended.
	Ready     string `json:"ready,omitempty"`
	Failed    string `json:"failed,omitempty"`
	Unhealthy bool   `json:"unhealthy,omitempty"`
	// Commit is the last revision that got a status.
	Commit       string `json:"commit,omitempty"`
	CommitFailed bool   `json:"commitFailed,omitempty"`
}

// news is an event that is due.
type news struct {
	kind         keelsonv1.EventType
	commitStatus bool
}

// recoveryHold is how long pods that failed must work, with nothing changed, to count as recovered.
const recoveryHold = 10 * time.Second

// decide returns what is to be told of facts that have lasted for a time, and what people know then.
// If more is due should the facts last longer, wait is how much longer.
func decide(known told, f facts, lasted time.Duration) (due []news, next told, wait time.Duration) {
	switch {
	case f.verdict == failing && known.Failed != f.attempt:
		if lasted < f.hold {
			return nil, known, f.hold - lasted
		}
		// notification-controller sets a commit's status from any error.
		known.Failed, known.Unhealthy, known.Commit, known.CommitFailed = f.attempt, f.unhealthy, f.commit, f.commit != ""
		return []news{{kind: keelsonv1.EventFailed}}, known, 0
	case f.verdict == working && known.Failed != "":
		if known.Unhealthy && known.Failed == f.attempt && lasted < recoveryHold {
			return nil, known, recoveryHold - lasted
		}
		due = append(due, news{kind: keelsonv1.EventRecovered})
		known.Ready, known.Failed, known.Unhealthy = f.content, "", false
	case f.verdict == working && known.Ready != f.content:
		if known.Ready != "" || !f.old {
			due = append(due, news{kind: keelsonv1.EventReady})
		}
		known.Ready = f.content
	}
	failed := f.commitVerdict == failing
	switch {
	case f.commitVerdict == undecided || known.Failed == f.attempt || (known.Commit == f.commit && known.CommitFailed == failed):
		return due, known, 0
	case failed:
		due = append(due, news{keelsonv1.EventFailed, true})
	default:
		due = append(due, news{keelsonv1.EventReady, true})
	}
	known.Commit, known.CommitFailed = f.commit, failed
	return due, known, 0
}
