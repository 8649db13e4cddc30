package helm

import (
	"cmp"
	"errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/release"
)

// observe tells where a release stands that this engine does not change.
func (x *executor) observe(record *release.Record, answered bool) error {
	rc, spec := x.rc, x.spec
	notFetched, elsewhere := errors.Is(rc.BuildErr, addon.ErrNotFetched), rc.Unit.ServedElsewhere()
	asFound := record.Deployed() && record.Inherited && (elsewhere || !rc.Registry.InScope) && (rc.BuildErr != nil || record.HasValues(spec))
	switch {
	case len(rc.Unwritten) > 0:
		return rc.AwaitWrites()
	case notFetched && !rc.Inherited.Suspended && record.Deployed() && rc.RecordedAsApplied():
		return x.maintain(record)
	case rc.API.ReportsReady && !rc.Inherited.Suspended && (elsewhere || notFetched):
		return x.followStatus(record)
	case rc.Inherited.Suspended:
		return x.suspend(record, answered)
	case answered && release.Classify(record, spec, nil, rc.Now) == release.Current, asFound:
		return x.maintain(record)
	case rc.BuildErr != nil && !notFetched:
		return rc.BuildErr
	case rc.UseRecordedTrouble():
		return x.judgeInterrupted(record)
	case notFetched && record.Deployed():
		return x.maintain(record)
	}
	return rc.AwaitOthers()
}

// followStatus goes by the stored Ready condition for whether the release is what is asked for, and by
// the live objects for its health.
func (x *executor) followStatus(record *release.Record) error {
	ready, err := x.rc.UseRecordedStatus()
	if ready && record.Deployed() {
		err = x.maintain(record)
		x.rc.Out.ReadyByAPI = true
		return err
	}
	return cmp.Or(err, x.judgeInterrupted(record))
}

// judgeInterrupted replaces a status that tells of an action which has since been cut short, and whose
// pods may have recovered.
func (x *executor) judgeInterrupted(record *release.Record) error {
	rc := x.rc
	if rc.Out.State != addon.Applying || rc.Unit.ServedElsewhere() || !record.Interrupted() {
		return nil
	}
	if status, err := x.inspect(record); err == nil && status.Cause.KeepsPodsDown() {
		rc.Out.Message, rc.Out.Cause = "was interrupted while "+status.Message, status.Cause
		return nil
	}
	return rc.AwaitOthers()
}
