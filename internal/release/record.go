package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// annotationNote holds a Note. Helm copies a record's labels to the next revision but not its
	// annotations, so a revision that another program made has none.
	annotationNote = "keelson.dev/release"
	noteFormat     = 1

	verdictInterrupted = "interrupted"
	verdictFailed      = "failed"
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
	// Leftovers are objects of earlier revisions that have not been deleted yet.
	Leftovers []object.Ref `json:"leftovers,omitempty"`
	// Holder is the process that works on a pending revision.
	Holder string `json:"holder,omitempty"`
	// Verdict says whether a failed revision counts against the release.
	Verdict string       `json:"verdict,omitempty"`
	Count   FailureCount `json:"tally,omitzero"`
	// Cause is the root cause of a failed revision, if it is of a known sort.
	Cause fault.Cause `json:"cause,omitzero"`
	// Inherited is kept from a release that was failing when Keelson met it, until it is deployed.
	Inherited bool `json:"inherited,omitempty"`
	// TookOver says that the release has objects which existed before it.
	TookOver bool `json:"tookOver,omitempty"`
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
	// FailedHook is the hook whose failure ended the revision, if one did.
	FailedHook object.Ref
	// Contents is the inventory, and the baseline for drift.
	Contents
	values string
}

// TestRun is how one test hook last ran. All but Name is empty for one that has not.
type TestRun struct {
	Name, Phase        string
	Started, Completed time.Time
}

// Record is the newest revision of a release, with what its history adds.
type Record struct {
	Revision
	// Note is zero for a revision that another program made.
	Note Note
	// Created is by the API server's clock.
	Created, Modified time.Time
	// Inherited is set until Keelson has deployed or adopted the release.
	Inherited    bool
	EverDeployed bool
	// RollbackTarget is the newest earlier revision that worked, or zero.
	RollbackTarget int

	key, resourceVersion string
	labels               map[string]string
}

func (r *Record) ref(id Identity) object.Ref {
	return object.NewRef(id.records().Kind, id.Storage(), r.key)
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
	if r.FailedHook != (object.Ref{}) {
		return fault.Cause{Type: fault.Hook, Object: r.FailedHook}
	}
	return fault.CauseInText(r.Description)
}

// Pending reports whether an action began and has not ended.
func (r *Record) Pending() bool { return r.Status.IsPending() || r.Status == common.StatusUninstalling }

// Uninstalled reports whether there is no release, or only its history.
func (r *Record) Uninstalled() bool { return r == nil || r.Status == common.StatusUninstalled }

// Holds lists every object that the release may have put in the cluster.
func (r *Record) Holds() []object.Ref {
	if r.Uninstalled() {
		return nil
	}
	return object.Union(object.Refs(r.Objects), r.Note.Leftovers)
}

// Describe returns what the stored release needs and provides.
func (r *Record) Describe() graph.Facts {
	return r.Facts.Defining(r.Note.Defines).Asking(r.Note.Asked.questions())
}

// Reader reads one add-on's release, decoding a revision only when it has changed.
type Reader struct {
	key, resourceVersion string
	revision             Revision
}

func (i Identity) records() cluster.Query {
	kind := object.Secret
	if i.InConfigMaps {
		kind = object.ConfigMap
	}
	return cluster.Query{Kind: kind, Labels: "owner=helm", MetadataOnly: true, GroupBy: "name"}
}

func number(record *object.Object) int {
	n, _ := strconv.Atoi(record.Labels["version"])
	return n
}

// Read returns the release's record, or nil if there is none.
func (r *Reader) Read(ctx context.Context, view *cluster.View, id Identity) (*Record, error) {
	namesakes, err := view.Group(ctx, id.records(), id.Name)
	history := slices.DeleteFunc(namesakes, func(o *object.Object) bool { return o.Namespace != id.Storage() })
	if len(history) == 0 {
		return nil, err
	}
	slices.SortFunc(history, func(a, b *object.Object) int { return number(b) - number(a) })
	newest := history[0]
	if r.key != newest.Ref().Key() || r.resourceVersion != newest.ResourceVersion || !r.revision.placed(view.Cluster().APIs()) {
		stored, err := newStore(ctx, view.Cluster(), id).load(newest.Name)
		if errors.Is(err, driver.ErrReleaseNotFound) {
			return nil, fault.Waitf("waits for the deletion of %s to be seen", newest.Ref())
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", newest.Ref(), err)
		}
		contents, err := parseContents(stored.Manifest, stored.Hooks, id.Namespace, view.Cluster().APIs())
		if err != nil {
			return nil, fault.Stallf("%s: %w", newest.Ref(), err)
		}
		*r = Reader{newest.Ref().Key(), newest.ResourceVersion, summarize(stored, contents)}
		if stored.Info.Status == common.StatusFailed && newest.Annotations[annotationNote] == "" {
			r.revision.Description = describeFailure(ctx, stored, contents.all(), &Spec{Identity: id})
		}
	}
	return assemble(r.revision, history)
}

// assemble takes the status from the watched labels, so that it agrees with the note beside it.
func assemble(revision Revision, history []*object.Object) (*Record, error) {
	newest := history[0]
	seconds, _ := strconv.ParseInt(cmp.Or(newest.Labels["modifiedAt"], newest.Labels["createdAt"]), 10, 64)
	record := &Record{
		Revision: revision, Modified: time.Unix(max(seconds, newest.CreationTimestamp.Unix()), 0), Inherited: true,
		key: newest.Name, resourceVersion: newest.ResourceVersion, labels: newest.Labels, Created: newest.CreationTimestamp.Time,
	}
	record.Status = common.Status(newest.Labels["status"])
	for i, stored := range history {
		note, err := readNote(stored.Annotations)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", stored.Ref(), err)
		}
		if i == 0 {
			record.Note = note
		}
		record.Inherited = record.Inherited && (note.Format == 0 || note.Inherited)
		status := common.Status(stored.Labels["status"])
		worked := status == common.StatusDeployed || (status == common.StatusSuperseded && note.Verdict == "")
		record.EverDeployed = record.EverDeployed || worked || note.EverDeployed
		if worked && i > 0 && record.RollbackTarget == 0 && note.Verdict == "" {
			record.RollbackTarget = number(stored)
		}
	}
	return record, nil
}

func summarize(stored *releasev1.Release, contents Contents) Revision {
	revision := Revision{
		Number: stored.Version, Namespace: stored.Namespace, Status: stored.Info.Status, Description: stored.Info.Description,
		FirstDeployed: stored.Info.FirstDeployed, LastDeployed: stored.Info.LastDeployed,
		ServerSide: stored.ApplyMethod == string(releasev1.ApplyMethodServerSideApply),
		Contents:   contents, values: digestValues(stored.Config),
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
	revision.Hooks = nil // Only their facts are needed from here on.
	if stored.Chart != nil && stored.Chart.Metadata != nil {
		chart := stored.Chart.Metadata
		revision.ChartName, revision.ChartVersion, revision.AppVersion = chart.Name, chart.Version, chart.AppVersion
	}
	return revision
}

// Strays lists the namespaces in which an add-on has left an earlier release of the same name.
func Strays(ctx context.Context, view *cluster.View, id Identity, addon object.Ref) ([]string, error) {
	namesakes, err := view.Group(ctx, id.records(), id.Name)
	var namespaces []string
	for _, stored := range namesakes {
		if stored.Namespace == id.Storage() || stored.Labels["status"] != common.StatusDeployed.String() {
			continue
		}
		if note, _ := readNote(stored.Annotations); note.Addon == addon.ID() {
			namespaces = append(namespaces, stored.Namespace)
		}
	}
	return namespaces, err
}
