package release

import (
	"context"
	"reflect"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// State is what a stored release is, compared with what is asked for.
type State int

// The states of a release.
const (
	Absent       State = iota
	Locked             // another program may still be working on it
	StalePending       // it is pending, and nobody is working on it
	Interrupted        // the last action ended for a reason that is not the release's fault
	Failed             // the last action, or its tests, failed
	Equivalent         // it is what is asked for, but does not carry a note that says so
	Outdated
	Untested
	Current
)

// Step is what to do about a state.
type Step int

// The steps. Their names read as what is going on.
const (
	NoAction Step = iota
	Await
	GiveUp
	Unlock
	Adopt
	Install
	Upgrade
	RunTests
	Rollback
	Uninstall
	Reinstall
	// Refuse and Leave are for a release that is not the add-on's to change, or to uninstall.
	Refuse
	Leave
	// HandOver prepares for a Job's Install or Upgrade.
	HandOver
)

func (s Step) String() string {
	return [...]string{
		"up to date", "waiting", "giving up", "unlocking", "adopting", "installing", "upgrading", "testing",
		"rolling back", "uninstalling", "reinstalling", "refusing", "leaving", "handing over",
	}[s]
}

// Remedy is what a failure calls for.
type Remedy int

// The remedies. For a Protected release, those that uninstall are TryAgain.
const (
	TryAgain       Remedy = iota // in place
	Abort                        // change nothing until a person asks for a retry
	TryReinstall                 // in place once, then uninstall and install, then in place again
	RollBackFirst                // roll back before each further attempt
	UninstallFirst               // uninstall before each further attempt
)

// Policy says how failures of an install or an upgrade are handled.
type Policy struct {
	Remedy Remedy
	// Retries is the number of attempts after the first; negative is unlimited.
	Retries int
	// RemedyLast applies the remedy after the last attempt too.
	RemedyLast         bool
	IgnoreTestFailures bool
	// Interval, if set, replaces the growing delay between attempts.
	Interval time.Duration
}

// FailureCount counts the failures of one request.
type FailureCount struct {
	// Key ties the count to a request and a retry token.
	Key      string `json:"key,omitempty"`
	Failures int    `json:"failures,omitempty"`
	// Upgrading says that the failures were of an upgrade and not of an install.
	Upgrading   bool `json:"upgrading,omitempty"`
	Reinstalled bool `json:"reinstalled,omitempty"`
}

// CountFailures returns the furthest of the counts that concern this request.
func (s *Spec) CountFailures(known ...FailureCount) FailureCount {
	count := FailureCount{Key: object.Digest(s.Request()+s.Adjust.digest(), s.Retry)}
	if s.RollbackTo > 0 {
		count.Key = object.Digest(s.RollbackTo, s.Retry)
	}
	for _, candidate := range known {
		if candidate.Key == count.Key && candidate.Failures >= count.Failures {
			candidate.Reinstalled = candidate.Reinstalled || count.Reinstalled
			count = candidate
		}
	}
	return count
}

// Policy returns the policy that governs the failures counted.
func (s *Spec) Policy(count FailureCount) Policy {
	if count.Upgrading {
		return s.Upgrade.OnFailure
	}
	return s.Install.OnFailure
}

// Answers reports whether the record is deployed from this very request, for a cluster with these
// APIs. Then the chart is not needed.
func (r *Record) Answers(spec *Spec, apis *cluster.APIs) bool {
	if spec.RollbackTo > 0 {
		return r.Restores(spec.RollbackTo)
	}
	return r.Deployed() && r.Note.Request == spec.Request() && r.Note.Adjust == spec.Adjust.digest() && r.SuitsAPIs(apis) && !r.forced(spec) && !r.mustDropValues(spec)
}

// SuitsAPIs reports whether the APIs that the templates asked about are as they were then.
func (r *Record) SuitsAPIs(apis *cluster.APIs) bool { return r.Note.Asked.Hold(apis) }

func (r *Record) forced(spec *Spec) bool { return spec.Force != "" && spec.Force != r.Note.Force }

// Pin returns the installed version if a range must not be resolved again, and otherwise "".
func (r *Record) Pin(spec *Spec) string {
	if r.Deployed() && !r.forced(spec) && spec.Chart.Accepts != nil && spec.Chart.Accepts(r.ChartVersion) &&
		(r.Note.Request == spec.Request() || (r.Inherited && r.HasValues(spec))) {
		return r.ChartVersion
	}
	return ""
}

// Fetch gets the chart for the next step: the pinned version, if there is one.
func (r *Record) Fetch(ctx context.Context, spec *Spec) (*source.Chart, error) {
	if pinned := r.Pin(spec); pinned != "" {
		chart, err := spec.Chart.Fetch(ctx, pinned)
		if !source.IsRefused(err) || !r.Inherited { // Adoption does without a version that is gone.
			return chart, err
		}
	}
	chart, err := spec.Chart.Fetch(ctx, "")
	if err == nil && r.Outdates(spec, chart) {
		return spec.Chart.Fetch(ctx, r.ChartVersion)
	}
	return chart, err
}

// Outdates reports whether chart is only a cache's last answer for a range, and older than the installed
// version, which is in the range too. An outage of the repository is no reason to downgrade.
func (r *Record) Outdates(spec *Spec, chart *source.Chart) bool {
	if chart.Stale == nil || r.Uninstalled() || r.ChartName != chart.Name || spec.Chart.Accepts == nil || !spec.Chart.Accepts(r.ChartVersion) {
		return false
	}
	installed, installedErr := semver.NewVersion(r.ChartVersion)
	cached, cachedErr := semver.NewVersion(chart.Version)
	return installedErr == nil && cachedErr == nil && installed.GreaterThan(cached)
}

// HasValues reports whether the record has the values asked for. Helm carries the old values over
// when it is given none, so an inherited release with values also answers a request without any.
func (r *Record) HasValues(spec *Spec) bool {
	return r.values == digestValues(spec.Values) || (r.Inherited && len(spec.Values) == 0 && spec.CarriedValues)
}

// CarriesValuesOver reports whether the release has values although none are asked for.
func (r *Record) CarriesValuesOver(spec *Spec) bool {
	return r.values != "" && len(spec.Values) == 0 && !spec.Upgrade.ReuseValues && spec.RollbackTo == 0
}

func (r *Record) mustDropValues(spec *Spec) bool {
	return !spec.CarriedValues && r.CarriesValuesOver(spec)
}

// Classify names the state of a record, which is nil if there is none. The rendering is that of the
// request, or nil if the record Answers it. No action of this process may be under way.
func Classify(r *Record, spec *Spec, rendering *Rendering, now time.Time) State {
	switch {
	case r == nil || r.Status == common.StatusUninstalled:
		return Absent
	case r.Pending() && r.Note.Holder == "" && now.Before(r.LockExpiry(spec)):
		return Locked
	case r.Pending():
		return StalePending // Keelson acts under a lease, so the holder has lost it.
	case spec.RollbackTo > 0 && r.Restores(spec.RollbackTo):
		return Current
	case spec.RollbackTo > 0:
		return Outdated
	case !r.Deployed() && r.Note.Verdict == verdictInterrupted:
		return Interrupted
	case r.Status == common.StatusSuperseded:
		return Interrupted // Its successor was never stored, or was deleted.
	case !r.Deployed():
		return Failed
	case rendering != nil && !r.equivalent(spec, rendering):
		return Outdated
	case rendering != nil:
		return Equivalent
	case spec.Test == nil:
		return Current
	case r.Note.Tests == "":
		return Untested
	case r.Note.Tests == TestsFailed && !spec.Policy(r.Note.Count).IgnoreTestFailures:
		return Failed
	}
	return Current
}

// LockExpiry is when a pending release that another program holds is taken as abandoned. Helm
// writes the record at each hook, and gives each hook and each wait the timeout.
func (r *Record) LockExpiry(spec *Spec) time.Time { return r.Modified.Add(spec.Upgrade.timeout()) }

func (r *Record) equivalent(spec *Spec, rendering *Rendering) bool {
	sameObjects := func() bool { return reflect.DeepEqual(byRef(r.Objects), byRef(rendering.Objects)) }
	switch {
	case !r.mayStay(spec, rendering.Chart):
		return false
	case r.Note.Adjusted != rendering.adjusted && (r.Note.Request != "" || !sameObjects()):
		return false
	case r.Note.Request == "":
		return rendering.reproduces
	}
	return reflect.DeepEqual(r.Note.Asked, rendering.Asked) || sameObjects()
}

// mayStay reports whether a revision may be what is asked for, by what can be told without rendering the chart.
func (r *Record) mayStay(spec *Spec, chart *source.Chart) bool {
	switch {
	case !r.Deployed() || r.forced(spec) || r.ChartName != chart.Name || r.mustDropValues(spec):
		return false
	case r.Note.Request == "": // Another program made the revision.
		return (r.ChartVersion == chart.Version || r.Pin(spec) != "") && r.HasValues(spec)
	}
	return r.Note.Chart == chart.ContentDigest && r.Note.Inputs == spec.inputs()
}

func byRef(objects []*object.Object) map[object.Ref]string {
	digests := make(map[object.Ref]string, len(objects))
	for _, o := range objects {
		digests[o.Ref()] = object.Digest(o)
	}
	return digests
}

// Next chooses the step for a state. Every rule about retrying a release is here.
func Next(state State, r *Record, spec *Spec, count FailureCount) Step {
	policy := spec.Policy(count)
	exhausted := count.Failures > 0 && policy.Retries >= 0 && count.Failures > policy.Retries
	attempt := Install
	if state != Absent && r.EverDeployed {
		attempt = Upgrade
	}
	switch state {
	case Locked:
		return Await
	case StalePending:
		return Unlock
	case Equivalent:
		return Adopt
	case Untested:
		return RunTests
	case Current:
		return NoAction
	case Outdated:
		if spec.RollbackTo > 0 && count.Failures > 0 { // A rollback gets one attempt for each request.
			return GiveUp
		} else if spec.RollbackTo > 0 {
			return Rollback
		}
	case Failed:
		if step, ok := remedy(r, spec, count, exhausted); ok {
			return step
		}
	case Interrupted:
		// No attempt follows the last, so what was cut short is its remedy, and nothing else would finish that.
		if step, ok := remedy(r, spec, count, exhausted); ok && exhausted && policy.RemedyLast {
			return step
		}
	}
	if exhausted && (r == nil || !r.forced(spec)) {
		return GiveUp
	}
	return attempt
}

// Protected reports whether a failure must leave the release installed, because it has been deployed,
// another program made it, or it has objects that it did not make. A failure is no request to delete anything.
func (r *Record) Protected(spec *Spec) bool {
	if r.unsettled() && len(r.Note.Adopted) > 0 {
		return true // Consent covers the release's own data, which these objects have not become yet.
	}
	return !r.Uninstalled() && (r.EverDeployed || r.Inherited || r.Note.TookOver) && !spec.AllowDataLoss
}

// remedy returns what must happen to a failed release before, or instead of, another attempt.
func remedy(r *Record, spec *Spec, count FailureCount, exhausted bool) (Step, bool) {
	policy := spec.Policy(count)
	due := count.Failures > 0 && (!exhausted || policy.RemedyLast) && !r.forced(spec)
	switch policy.Remedy {
	case Abort:
		return GiveUp, spec.Retry == r.Note.Retry
	case TryReinstall:
		return Reinstall, due && count.Failures >= 2 && !count.Reinstalled && !r.Inherited && !r.Protected(spec)
	case RollBackFirst:
		if r.RollbackTarget == 0 || (r.Note.RolledBack && r.Note.Verdict != verdictInterrupted) {
			return GiveUp, due
		}
		return Rollback, due
	case UninstallFirst:
		return Uninstall, due && !r.Protected(spec)
	}
	return NoAction, false
}
