package helm

import (
	"slices"
	"strconv"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// neverReady returns the number of the deployed revision that an action is about to replace, if that is not
// healthy and is not known to have been. Helm calls such a revision good unless its action waited.
func (x *executor) neverReady(record *release.Record) int {
	rc := x.rc
	if !record.Deployed() || rc.Stored == nil {
		return 0
	}
	timing := addon.RecordedTiming(rc.Stored)
	if timing.Revision == strconv.Itoa(record.Number) && !timing.Ready.IsZero() && !rc.Unit.ReadyWithoutHealth {
		return 0
	}
	// Only workloads count. A load balancer or a volume may be waiting for something outside the revision.
	unready := func(desired *object.Object) bool {
		if object.PodSpecPath(desired.Ref().GroupKind()) == nil {
			return false
		}
		live, _ := x.spec.Owner().GetCached(rc.Ctx, rc.Live, desired.Ref(), rc.VersionOf(desired), true) // What cannot be read is no evidence.
		return live != nil && !rc.Unit.Health.Compute(live).Ready
	}
	if slices.ContainsFunc(record.Objects, unready) {
		return record.Number
	}
	return 0
}
