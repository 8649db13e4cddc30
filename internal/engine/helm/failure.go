package helm

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/release"
)

const noAttempt = "; no further attempt is made until you run: keelson retry "

// actionError is the last failure as it is reported between attempts.
func (x *executor) actionError(err error) error {
	err = x.afterRemedy(err)
	if x.failures.Failures >= stallAfter || (x.rc.Deleting() && x.backoff.Failures >= stallAfter) {
		return fault.Stall(err)
	}
	return err
}

// gaveUp is the last failure once the policy allows no further attempt. It may have been another process's.
func (x *executor) gaveUp(record *release.Record) error {
	failure, cause := x.failure, fault.CauseOf(x.backoff.Err)
	if record != nil && (failure == "" || !record.Deployed()) {
		failure, cause = record.Description, cmp.Or(record.Cause(), cause)
		if record.Deployed() {
			failure = cmp.Or(record.Note.Undid, failure)
		}
	}
	if failure == "" && x.rc.UseRecordedTrouble() && x.rc.Out.State == addon.Failed { // An uninstall leaves no record.
		failure, _, _ = strings.Cut(x.rc.Out.Message, noAttempt)
		cause = x.rc.Out.Cause
	}
	last := x.afterRemedy(fault.WithCause(cause, errors.New(cmp.Or(failure, "it failed"))))
	err := fault.Stallf("%w%s%s", last, noAttempt, x.rc.Ref.Name)
	return fault.WithReason(addon.ReasonGaveUp, fault.WithLog(err, fault.Log(x.backoff.Err)))
}

// afterRemedy says of a failure that its revision has been undone, if it has.
func (x *executor) afterRemedy(failure error) error {
	switch record := x.record; {
	case x.rc.Deleting() || x.failures.Failures == 0:
		return failure
	case record.Deployed() && record.Note.RolledBack:
		return undone{failure, fmt.Sprintf("was rolled back to %s %s as revision %d", record.ChartName, record.ChartVersion, record.Number)}
	case record.Uninstalled() && x.finished == release.Uninstall:
		return undone{failure, "was uninstalled"}
	}
	return failure
}

// undone is the failure of a revision whose pods are gone, so it names none.
type undone struct {
	error
	remedy string
}

func (u undone) Error() string { return u.remedy + ", after: " + health.WithoutPod(u.error.Error()) }
func (u undone) Unwrap() error { return u.error }

// RootCause implements fault.Caused.
func (u undone) RootCause() fault.Cause {
	cause := fault.CauseOf(u.error)
	cause.Type, cause.Undone = cmp.Or(cause.Type, fault.CauseType(addon.Failed)), true
	return cause
}
