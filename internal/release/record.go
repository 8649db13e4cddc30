package release

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// annotationNote holds a Note. Helm copies a record's labels to the next revision but not its
	// annotations, so a revision that another program made has none.
	annotationNote = "keelson.dev/release"
	noteFormat     = 1

	verdictInterrupted = "interrupted"
	verdictFailed      = "failed"

	// requestRolledBack answers no request, so that the attempt after a rollback is an upgrade again.
	requestRolledBack = "rolled back"
)

// The results of a revision's tests.
const (
	TestsPassed = "passed"
	TestsFailed = "failed"
)

// Note is what Keelson keeps on a revision's record.
type Note struct {
	Format int `json:"format"`
	// Addon is the ID of the add-on that made or adopted the revision.
	Addon string `json:"addon,omitempty"`
	// Request, Chart and Inputs are the digests that it was made from.
	Request string  `json:"request,omitempty"`
	Chart   string  `json:"chart,omitempty"`
	Inputs  string  `json:"inputs,omitempty"`
	Asked   Answers `json:"asked,omitempty"`
	// Adjust is the digest of the spec's Adjust, and Adjusted that of what it changed.
	Adjust   string `json:"adjust,omitempty"`
	Adjusted string `json:"adjusted,omitempty"`
	// Defines lists the kinds of the crds folder, which the manifest does not show.
	Defines []object.Definition `json:"defines,omitempty"`
	// Leftovers are objects of earlier revisions that have not been deleted yet. In a Record they include
	// those that only the inventory or the history tells of.
	Leftovers []object.Ref `json:"leftovers,omitempty"`
	// Adopted are the objects that existed before this revision, or a failed one just before it, took them.
	// No remedy deletes them.
	Adopted []object.Ref `json:"adopted,omitempty"`
	// Holder is the process that works on a pending revision.
	Holder string `json:"holder,omitempty"`
	// Verdict says whether a failed revision counts against the release.
	Verdict string       `json:"verdict,omitempty"`
	Count   FailureCount `json:"tally,omitzero"`
	// Cause is the root cause of a failed revision, if it is of a known sort. A rollback keeps that of the
	// revision which it undid, and its description as Undid.
	Cause fault.Cause `json:"cause,omitzero"`
	Undid string      `json:"undid,omitempty"`
	// Inherited is kept from a release that was failing when Keelson met it, until it is deployed.
	Inherited bool `json:"inherited,omitempty"`
	// Foreign is set on somebody else's working release, until the add-on has deployed a revision of it.
	Foreign bool `json:"foreign,omitempty"`
	// TookOver says that the release has objects which existed before it.
	TookOver bool `json:"tookOver,omitempty"`
	// HooksMarked says that the objects bear a record of what the revision's hooks changed.
	HooksMarked bool `json:"hooksMarked,omitempty"`
	// RecordsJobs says that a Keelson made the revision which records the runs of Jobs.
	RecordsJobs bool `json:"recordsJobs,omitempty"`
	// MarksCRDs says that the release has put its mark on each CRD of its crds folder that it ever made.
	MarksCRDs bool `json:"marksCRDs,omitempty"`
	// LeftCRDs tells of those that differed from the chart's, and that the revision did not update.
	LeftCRDs string `json:"leftCRDs,omitempty"`
	// Refused says that the pre-hooks ran, and the server went on refusing an object.
	Refused bool `json:"refused,omitempty"`
	// NeverReady is the deployed revision that this one replaced, if its workloads were not known to have been healthy.
	NeverReady int `json:"neverReady,omitempty"`
	// EverDeployed outlasts the deployed revision, which Helm may relabel or trim from the history.
	EverDeployed bool   `json:"everDeployed,omitempty"`
	RolledBack   bool   `json:"rolledBack,omitempty"`
	Tests        string `json:"tests,omitempty"`
	Retry        string `json:"retry,omitempty"`
	Force        string `json:"force,omitempty"`
}

func readNote(annotations map[string]string) (Note, error) {
	var note Note
	text, ok := annotations[annotationNote]
	if !ok {
		return note, nil
	}
	record := format.Record{Name: "annotation " + annotationNote, Version: noteFormat, Repair: "remove it to have the release adopted again"}
	if err := record.Decode([]byte(text), &note); err != nil {
		return Note{}, err
	}
	return note, nil
}

func (n Note) annotations() map[string]string {
	if n.Format == 0 {
		return nil
	}
	text, _ := json.Marshal(n) // A Note holds nothing that can fail.
	return map[string]string{annotationNote: string(text)}
}

// Revision is what one stored revision says, less the chart and the values themselves.
type Revision struct {
	Number                              int
	Namespace                           string
	Status                              common.Status
	Description                         string
	ChartName, ChartVersion, AppVersion string
	FirstDeployed, LastDeployed         time.Time
	ServerSide                          bool
	TestRuns                            []TestRun
	// RolledBackTo is the revision that a finished rollback restored, or zero.
	RolledBackTo int
	// FailedHook is the hook whose failure ended the revision, if one did.
	FailedHook object.Ref
	// InstalledHooks names the hooks that run on an install or an upgrade.
	InstalledHooks []object.Ref
	// Contents is the inventory, and the baseline for drift.
	Contents
	values string
	// earlierHookRuns are by the server's clock.
	earlierHookRuns []apply.HookRun
}

// TestRun is how one test hook last ran. All but Name is empty for one that has not.
type TestRun struct {
	Name, Phase        string
	Started, Completed time.Time
}

// Record is the newest revision of a release, with what its history adds.
type Record struct {
	Revision
	// Note has no Format for a revision that another program made or wrote to.
	Note Note
	// Created is by the API server's clock.
	Created, Modified time.Time
	// Inherited is set until Keelson has deployed or adopted the release.
	Inherited    bool
	EverDeployed bool
	// RollbackTarget is the newest earlier revision that worked, or zero.
	RollbackTarget int

	// lastReady is RollbackTarget less the revisions that were never ready.
	lastReady int
	// key is empty if only the inventory is left, as after helm uninstall.
	key, resourceVersion string
	uid                  types.UID
	labels               map[string]string
	// keys name all the records, the newest first.
	keys []string
	// addon is the ID in the newest note that has one, or else in the inventory.
	addon     string
	inventory []object.Ref
}

func (r *Record) ref(id Identity) object.Ref {
	return object.NewRef(id.records().Kind, id.Storage(), r.key)
}

func (r *Record) keyOf(revision int) string {
	return fmt.Sprint(strings.TrimRight(r.key, "0123456789"), revision)
}

func (r *Record) hasLabels(wanted map[string]string) bool {
	return labels.SelectorFromValidatedSet(wanted).Matches(labels.Set(r.labels))
}

// Deployed reports whether there is a record, and its last action succeeded.
func (r *Record) Deployed() bool { return r != nil && r.Status == common.StatusDeployed }

// Cause returns why the revision failed. Another program's revision has only its hooks and its description to tell.
func (r *Record) Cause() fault.Cause {
	if r.Note.Format != 0 {
		return r.Note.Cause
	}
	if at := slices.IndexFunc(r.Hooks, func(o *object.Object) bool { return o.Ref() == r.FailedHook }); at >= 0 {
		return health.HookCause(r.Hooks[at])
	}
	return fault.CauseInText(r.Description)
}

// Interrupted reports whether the revision's action was cut short, which counts as no failure.
func (r *Record) Interrupted() bool { return r != nil && r.Note.Verdict == verdictInterrupted }

// Pending reports whether an action began and has not ended.
func (r *Record) Pending() bool { return r.Status.IsPending() || r.Status == common.StatusUninstalling }

// Uninstalled reports whether there is no release, or only its history.
func (r *Record) Uninstalled() bool { return r == nil || r.Status == common.StatusUninstalled }

// Holds lists every object that the release may have put in the cluster.
func (r *Record) Holds() []object.Ref {
	switch {
	case r == nil:
		return nil
	case r.Uninstalled():
		return slices.Clone(r.Note.Leftovers)
	}
	return object.Union(object.Refs(r.Objects), r.Note.Leftovers)
}

func (r *Record) holds(ref object.Ref) bool {
	return r != nil && (slices.Contains(r.Note.Leftovers, ref) || (!r.Uninstalled() && r.has(ref)))
}

// HasLeftover reports whether the release has yet to prune an object that Helm has forgotten. After a failed
// revision Helm still goes by the one before, which may have the object.
func (r *Record) HasLeftover(ref object.Ref) bool {
	return r != nil && (r.Deployed() || r.Uninstalled()) && slices.Contains(r.Note.Leftovers, ref)
}

func (r *Record) has(ref object.Ref) bool {
	return slices.ContainsFunc(r.Objects, func(o *object.Object) bool { return o.Name == ref.Name && o.Ref() == ref })
}

// Object returns an object's manifest in the installed revision, or nil.
func (r *Record) Object(ref object.Ref) *object.Object {
	if r.Uninstalled() {
		return nil
	}
	at := slices.IndexFunc(r.Objects, func(o *object.Object) bool { return o.Name == ref.Name && o.Ref() == ref })
	if at < 0 {
		return nil
	}
	return r.Objects[at]
}

// unsettled reports whether the newest revision is an attempt that has not succeeded, or the rollback of one.
func (r *Record) unsettled() bool {
	return !r.Uninstalled() && (!r.Deployed() || r.Note.RolledBack || r.Note.Verdict == verdictFailed)
}

// FailureCount returns the failures that the record counts, if there is one.
func (r *Record) FailureCount() FailureCount {
	if r == nil {
		return FailureCount{}
	}
	return r.Note.Count
}

// Describe returns what the stored release needs and provides.
func (r *Record) Describe() graph.Facts {
	return r.Facts.Defining(r.Note.Defines).Asking(r.Note.Asked.questions())
}

func summarize(stored *releasev1.Release, contents Contents) Revision {
	revision := Revision{
		Number: stored.Version, Namespace: stored.Namespace, Status: stored.Info.Status, Description: stored.Info.Description,
		FirstDeployed: stored.Info.FirstDeployed, LastDeployed: stored.Info.LastDeployed,
		ServerSide: stored.ApplyMethod == methodServerSide, RolledBackTo: rolledBackTo(stored),
		Contents: contents, values: digestValues(stored.Config),
	}
	for _, hook := range stored.Hooks {
		run := hook.LastRun
		if slices.Contains(hook.Events, releasev1.HookTest) {
			revision.TestRuns = append(revision.TestRuns, TestRun{hook.Name, run.Phase.String(), run.StartedAt, run.CompletedAt})
		} else if run.Phase == releasev1.HookPhaseFailed {
			if at := slices.IndexFunc(contents.Hooks, func(o *object.Object) bool { return o.Kind == hook.Kind && o.Name == hook.Name }); at >= 0 {
				revision.FailedHook = contents.Hooks[at].Ref()
			}
		}
	}
	revision.InstalledHooks = object.Refs(contents.InstallHooks())
	revision.Hooks = nil // Only their facts and names are needed from here on.
	if stored.Chart != nil && stored.Chart.Metadata != nil {
		chart := stored.Chart.Metadata
		revision.ChartName, revision.ChartVersion, revision.AppVersion = chart.Name, chart.Version, chart.AppVersion
	}
	return revision
}
