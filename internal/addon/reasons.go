package addon

import (
	"errors"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/source"
)

// The reasons that the engine gives its errors.
const (
	// ReasonAccess marks a failure to reach the cluster that an add-on names.
	ReasonAccess = "ClusterUnreachable"
	// ReasonChart marks a chart that cannot be fetched.
	ReasonChart = "ChartUnavailable"
	// ReasonContentMissing marks a wait for the manifests or the local files that a command stores.
	ReasonContentMissing = "ContentMissing"
	// ReasonContested marks an object that two add-ons want.
	ReasonContested = "Contested"
	// ReasonDenied marks an add-on whose account may not keep a release where it is asked to.
	ReasonDenied = "AccessDenied"
	// ReasonDependency marks a wait for another add-on or object.
	ReasonDependency = "DependencyNotReady"
	// ReasonDriftCorrected marks no error, but the event of a repair.
	ReasonDriftCorrected = "DriftCorrected"
	// ReasonGaveUp marks a release whose policy allows no further attempt.
	ReasonGaveUp = "RetriesExceeded"
	// ReasonJobFailed marks a Job that has run out of attempts.
	ReasonJobFailed = "JobFailed"
	// ReasonNamespace marks a wait for a namespace that nothing is known to create.
	ReasonNamespace = "NamespaceMissing"
	// ReasonRender marks a chart whose templates fail.
	ReasonRender = "RenderFailed"
	// ReasonIgnored and ReasonCarriedValues mark no error, and only name advice: how to have Keelson act on a release
	// that it leaves alone, and what to do about values that only an adopted release has.
	ReasonIgnored       = "Ignored"
	ReasonCarriedValues = "CarriedValues"
	// ReasonRepair marks a failure to repair drift.
	ReasonRepair = "DriftCorrectionFailed"
	// ReasonUnwritten marks an add-on whose set has yet to write its object.
	ReasonUnwritten = "NotApplied"
)

// ErrNotFetched is what a front end returns for content that it did not fetch, because it was told
// that the engine is only observing.
var ErrNotFetched = errors.New("its content is not fetched")

// SourceError marks the errors of package source that retrying will not mend.
func SourceError(err error) error {
	if source.IsPermanent(err) || source.IsRefused(err) {
		return fault.Stall(err)
	}
	return err
}
