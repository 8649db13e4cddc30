package release

import (
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
)

func TestTheStepsOfARequestedRollback(t *testing.T) {
	now := time.Now()
	record := func(number, rolledBackTo int, status common.Status, note Note) *Record {
		revision := Revision{Number: number, RolledBackTo: rolledBackTo, Status: status}
		return &Record{Revision: revision, Note: note, EverDeployed: true, RollbackTarget: 1, Modified: now}
	}
	for name, c := range map[string]struct {
		record   *Record
		failures int
		want     Step
	}{
		"a later revision":              {record(3, 0, common.StatusDeployed, Note{}), 0, Rollback},
		"a failed upgrade":              {record(3, 0, common.StatusFailed, Note{Verdict: verdictFailed}), 0, Rollback},
		"a rollback to another":         {record(4, 1, common.StatusDeployed, Note{RolledBack: true}), 0, Rollback},
		"an interrupted rollback":       {record(4, 0, common.StatusFailed, Note{RolledBack: true, Verdict: verdictInterrupted}), 0, Rollback},
		"a failed rollback":             {record(4, 0, common.StatusFailed, Note{RolledBack: true, Verdict: verdictFailed}), 1, GiveUp},
		"an abandoned rollback":         {record(4, 2, common.StatusPendingRollback, Note{Holder: "gone"}), 0, Unlock},
		"another program at work":       {record(3, 0, common.StatusPendingUpgrade, Note{}), 0, Await},
		"the revision itself":           {record(2, 0, common.StatusDeployed, Note{}), 0, NoAction},
		"the revision with failed test": {record(2, 0, common.StatusDeployed, Note{Tests: TestsFailed}), 0, NoAction},
		"a rollback by helm":            {record(4, 2, common.StatusDeployed, Note{}), 0, NoAction},
	} {
		// No failure policy has a say, not even one that uninstalls.
		policy := Options{OnFailure: Policy{Remedy: UninstallFirst, Retries: -1}}
		spec := &Spec{RollbackTo: 2, Install: policy, Upgrade: policy, AllowDataLoss: true, Test: &Test{}}
		steps := Decide(Facts{Spec: spec, Releases: Releases{Current: Installed{Record: c.record, Own: true}}, Count: FailureCount{Failures: c.failures}, Now: now})
		if last := steps[len(steps)-1].Step; steps[0].Step != c.want || (last != c.want && last != Rollback) {
			t.Errorf("%s: %v, want %s", name, steps, c.want)
		}
	}
}
