package notify

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

func TestDecide(t *testing.T) {
	type step struct {
		facts  facts
		lasted time.Duration
		want   string
	}
	works := func(content string) facts { return facts{verdict: working, attempt: content, content: content} }
	fails := func(attempt string) facts { return facts{verdict: failing, attempt: attempt, delay: time.Second} }
	crashes := facts{verdict: failing, attempt: "a", unhealthy: true}
	atCommit := func(f facts, commit string, v verdict) facts {
		f.commit, f.commitVerdict = commit, v
		return f
	}
	for name, steps := range map[string][]step{
		"each revision once":            {{works("a"), 0, "Ready"}, {works("a"), 0, ""}, {facts{}, 0, ""}, {works("a"), 0, ""}, {works("b"), 0, "Ready"}},
		"what was ready before is old":  {{facts{verdict: working, content: "a", old: true}, 0, ""}, {works("b"), 0, "Ready"}},
		"a short failure is none":       {{works("a"), 0, "Ready"}, {fails("a"), 0, "wait 1s"}, {works("a"), 0, ""}},
		"a failure once, and its end":   {{fails("a"), time.Second, "Failed"}, {facts{}, 0, ""}, {fails("a"), time.Hour, ""}, {works("a"), 0, "Recovered"}, {works("a"), 0, ""}},
		"a new attempt fails anew":      {{fails("a"), time.Second, "Failed"}, {fails("b"), time.Second, "Failed"}},
		"up between two crashes":        {{crashes, 0, "Failed"}, {works("a"), time.Second, "wait 9s"}, {crashes, 0, ""}, {works("a"), recoveryDelay, "Recovered"}},
		"a rollout that never ends":     {{facts{verdict: progressing, attempt: "a"}, time.Minute, "wait 9m0s"}, {facts{verdict: progressing, attempt: "a"}, progressDeadline, "Failed"}, {works("a"), 0, "Recovered"}},
		"a commit before its health":    {{atCommit(facts{verdict: progressing, attempt: "a"}, "1", working), 0, "Ready(commit) wait 10m0s"}},
		"each commit gets a status":     {{atCommit(works("a"), "1", working), 0, "Ready Ready(commit)"}, {atCommit(works("a"), "2", working), 0, "Ready(commit)"}},
		"another's failure is a status": {{atCommit(facts{attempt: "a"}, "1", failing), 0, "Failed(commit)"}, {atCommit(facts{attempt: "a"}, "1", failing), 0, ""}},
		"a failed commit can succeed":   {{atCommit(fails("a"), "1", undecided), time.Second, "Failed"}, {atCommit(works("a"), "1", working), 0, "Recovered Ready(commit)"}},
	} {
		var known notified
		for i, s := range steps {
			due, next, wait := decide(known, s.facts, s.lasted)
			var got []string
			for _, e := range due {
				got = append(got, string(e.kind)+map[bool]string{true: "(commit)"}[e.commitStatus])
			}
			if wait > 0 {
				got = append(got, fmt.Sprint("wait ", wait))
			}
			if known = next; strings.Join(got, " ") != s.want {
				t.Errorf("%s, step %d: got %q, want %q", name, i+1, got, s.want)
			}
		}
	}
}

func TestTheSameFactsCauseNoSecondEvent(t *testing.T) {
	random, known := rand.New(rand.NewPCG(1, 2)), notified{}
	pick := func() string { return fmt.Sprint(random.IntN(3)) }
	for range 10000 {
		f := facts{verdict: verdict(random.IntN(4)), unhealthy: random.IntN(2) == 0, attempt: pick(), content: pick(), commit: pick()}
		if f.verdict != failing {
			f.commitVerdict = verdict(random.IntN(3))
		}
		_, known, _ = decide(known, f, time.Hour)
		if due, next, _ := decide(known, f, time.Hour); len(due) > 0 || next != known {
			t.Fatalf("%+v after %+v causes %v", f, known, due)
		}
	}
}

func TestTheQueueIsBounded(t *testing.T) {
	now := time.Now()
	s := state{Queue: []*event{{Time: now.Add(-oldestEvent - time.Second), To: []string{"a"}}, {Time: now}}}
	for i := range longestQueue + 5 {
		s.Queue = append(s.Queue, &event{Time: now, Reason: fmt.Sprint(i), Message: strings.Repeat("m", 2000), To: []string{"a"}})
	}
	if lost := s.trim(now); lost != 6 || s.next("a").Reason != "5" || s.next("b") != nil {
		t.Errorf("lost %d, and the next is %s", lost, s.next("a").Reason)
	}
	if stored := s.encode(); len(stored) > largestState || !strings.Contains(stored, fmt.Sprintf(`"reason":"%d"`, longestQueue+4)) {
		t.Errorf("the state has %d bytes, or lacks the newest event", len(stored))
	}
}

func TestAnErrorQuotesNoAddress(t *testing.T) {
	for text, want := range map[string]string{
		"Post https://hooks.example/t0ken: dial tcp: connection refused": "it refuses the connection",
		"t0ken: server returned 404 Not Found":                           "it answers 404 Not Found",
		"invalid token t0ken":                                            "it cannot be reached, or does not accept the event",
	} {
		if got := withoutSecrets(errors.New(text)).Error(); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestAMessageStaysText(t *testing.T) {
	e := &event{Type: keelsonv1.EventFailed, Revision: "main@sha1:1", Message: "<!channel> @everyone [a](b)"}
	for service, markup := range map[string][]string{"slack": {"<!", "@e"}, "discord": {"<!", "@e", "]("}} {
		got := escapeMarkup(service, e.text())
		for _, text := range markup {
			if strings.Contains(got, text) || !strings.Contains(got, "has failed at main@sha1:1") {
				t.Errorf("%s gets %q", service, got)
			}
		}
	}
}
