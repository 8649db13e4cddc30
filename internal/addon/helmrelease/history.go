package helmrelease

import (
	"cmp"
	"slices"
	"strings"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// recordRevision puts a revision of this add-on's at the head of the history, and returns its entry.
func (r *report) recordRevision(record *release.Record) *helmv2.Snapshot {
	status, spec := r.status, r.unit.Release()
	if last := recordedIdentity(r.hr); last != nil && *last != identity(spec.Name, record.Namespace, spec.Storage()) {
		status.History = nil
	}
	// Numbers begin again after an uninstall.
	status.History = slices.DeleteFunc(status.History, func(entry *helmv2.Snapshot) bool {
		return entry.Version > record.Number || (entry.Version == record.Number && entry.Status == common.StatusUninstalled.String() && !record.Uninstalled())
	})
	entry := status.History.Latest()
	if entry == nil || entry.Version != record.Number {
		entry = &helmv2.Snapshot{Name: spec.Name, Namespace: record.Namespace, Version: record.Number}
		if restored := r.restoredBy(record); record.Note.RolledBack && restored != nil {
			entry.ConfigDigest, entry.OCIDigest = restored.ConfigDigest, restored.OCIDigest
		}
		status.History, status.LastAttemptedReleaseActionDuration = slices.Insert(status.History, 0, entry), nil
	}
	if r.answers(record) {
		entry.ConfigDigest, entry.OCIDigest = r.configDigest, r.ociDigest
	}
	if entry.Action == "" || entry.Status != record.Status.String() {
		entry.Action = actionOf(record)
	}
	entry.ChartName, entry.ChartVersion, entry.AppVersion = record.ChartName, record.ChartVersion, record.AppVersion
	entry.FirstDeployed, entry.LastDeployed = metav1.NewTime(record.FirstDeployed), metav1.NewTime(record.LastDeployed)
	setStatus(entry, record.Status)
	if record.Note.Tests != "" {
		if !entry.HasBeenTested() {
			entry.APIVersion = "" // The tests changed the record, and so Flux's digest of it.
		}
		entry.SetTestHooks(testHooks(record))
	}
	for _, earlier := range status.History[1:] {
		if record.Deployed() && earlier.Status == common.StatusDeployed.String() {
			setStatus(earlier, common.StatusSuperseded)
		}
	}
	status.History.Truncate(r.ignoresTests())
	status.StorageNamespace, status.Inventory = spec.Storage(), inventory(record.Objects)
	return entry
}

// restoredBy returns the entry of the revision that a rollback goes to, or nil.
func (r *report) restoredBy(record *release.Record) *helmv2.Snapshot {
	target := cmp.Or(record.RolledBackTo, r.unit.Release().RollbackTo, record.RollbackTarget)
	if at := slices.IndexFunc(r.status.History, func(entry *helmv2.Snapshot) bool { return entry.Version == target }); at >= 0 {
		return r.status.History[at]
	}
	return nil
}

// setStatus leaves the entry without an apiVersion, which tells Flux not to check its digest.
func setStatus(entry *helmv2.Snapshot, status common.Status) {
	if entry.Status != status.String() {
		entry.Status, entry.APIVersion = status.String(), ""
		entry.Digest = object.Digest(entry.FullReleaseName(), entry.Status)
		if status == common.StatusUninstalled {
			entry.Deleted = metav1.Now()
		}
	}
}

func actionOf(record *release.Record) helmv2.ReleaseAction {
	switch {
	case record.Note.RolledBack:
		return helmv2.ReleaseActionRollback
	case record.Note.Count.Upgrading || strings.HasPrefix(record.Description, "Upgrade"):
		return helmv2.ReleaseActionUpgrade
	}
	return helmv2.ReleaseActionInstall
}

func testHooks(record *release.Record) map[string]*helmv2.TestHookStatus {
	hooks := map[string]*helmv2.TestHookStatus{}
	for _, run := range record.TestRuns {
		hooks[run.Name] = &helmv2.TestHookStatus{LastStarted: metav1.NewTime(run.Started), LastCompleted: metav1.NewTime(run.Completed), Phase: run.Phase}
	}
	return hooks
}

func inventory(objects []*object.Object) *helmv2.ResourceInventory {
	entries := make([]helmv2.ResourceRef, len(objects))
	for i, o := range objects {
		id := cliobject.ObjMetadata{Namespace: o.Namespace, Name: o.Name, GroupKind: o.Ref().GroupKind()}
		entries[i] = helmv2.ResourceRef{ID: id.String(), Version: o.Version()}
	}
	return &helmv2.ResourceInventory{Entries: entries}
}
