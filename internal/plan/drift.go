package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Drift is how one live object differs from its manifest.
type Drift struct {
	object.Ref
	// Missing is set if the object is gone.
	Missing bool `json:"missing,omitempty"`
	// Fields have the live value as Before, and the manifest's as After. There are none if that is not known.
	Fields []Field `json:"fields,omitempty"`
	// Note says why the object stays as it is.
	Note string `json:"note,omitempty"`
}

// DriftOf returns how each drifted object of one add-on differs from its manifest, with secrets hidden as in a plan.
// rows are all those of its snapshot. For a release that has drifted it reads the record, and may render the chart.
func DriftOf(ctx context.Context, row engine.Row, rows []engine.Row) ([]Drift, error) {
	if len(row.Differences) == 0 {
		return nil, nil
	}
	var sets []setSecrets
	for _, ref := range row.Lineage {
		if set := (engine.Snapshot{Rows: rows}).Find(ref); set != nil && set.Object != nil && (ref != row.Ref || row.Release == nil) {
			sets = append(sets, setSecrets{set.HasSecrets, set.Object.Annotations})
		}
	}
	secrets, err := deployedSecrets(ctx, row, sets)
	if err != nil {
		return nil, err
	}
	isValues := func(ref object.Ref) bool {
		return slices.ContainsFunc(rows, func(other engine.Row) bool { return slices.Contains(other.ValuesFrom, ref) })
	}
	var drifts []Drift
	for i, d := range row.Differences {
		drift := Drift{Ref: row.Drifted[i], Missing: d.Live == nil && d.Manifest != nil, Note: secrets.Redact(d.Note)}
		if d.Manifest == nil {
			drifts = append(drifts, drift)
			continue
		}
		if masked := secret.MaskRef(d.Ref, append(slices.Clip(secrets.Comparisons), secret.CompareMarked(d.Manifest))...); masked != d.Ref {
			drift.Ref = masked
		}
		if d.Live != nil && d.Wanted != nil {
			live, wanted := d.Live.ToUnstructured(), d.Wanted.ToUnstructured()
			mask := fieldMask{
				desired: d.Manifest, stored: secrets.Comparisons, next: secrets.Comparisons, isValues: isValues,
				hideOld: row.Release == nil && mayHoldUnmarked(sets, d.Live.Annotations),
			}
			drift.Fields, _ = mask.apply(diffObjects(live, wanted), live, wanted)
		}
		drifts = append(drifts, drift)
	}
	return drifts, nil
}

// deployedSecrets returns the secrets of a row's release, if it has one. sets are those above it.
func deployedSecrets(ctx context.Context, row engine.Row, sets []setSecrets) (*release.Secrets, error) {
	if row.Release == nil || row.Release.Record.Uninstalled() {
		return &release.Secrets{}, nil
	}
	spec := *row.Release.Spec
	if row.Object == nil || mayHoldUnmarked(sets, row.Object.Annotations) {
		spec.Values = nil // Every stored value then counts as secret.
	}
	secrets, err := row.Release.Record.Secrets(ctx, row.Release.Cluster, &spec)
	if err != nil {
		return nil, errors.New(row.Release.Spec.Secrets().Redact(err.Error()))
	}
	return secrets, nil
}

// compareDrift shows the drift of an object that apply will not restore. advice is the way out. live may be nil.
func (p *planner) compareDrift(ctx context.Context, w *want, live *object.Object, advice string) error {
	ref, desired := w.change.Ref, w.desired
	if exempt := w.by.unit().Drift.Exempt; exempt != nil {
		desired = exempt(desired, live)
	}
	if desired == nil {
		return nil
	}
	manifest := w.by.owner.WithMetadata(desired)
	found, err := w.applier().Compare(ctx, manifest)
	if err != nil || (found.Repair == nil && !found.Kept.Drifted()) {
		return err
	}
	w.drift = &Drift{Ref: ref, Missing: found.Live == nil, Note: found.Kept.Warning(ref)}
	if found.Repair != nil {
		w.drift.Note = fmt.Sprintf("%s has drifted, and is not restored", ref)
		w.shownBy.failure(Unapplied, ref, "has drifted and is not restored, so apply will fail; %s", advice)
	}
	if found.Live == nil {
		return nil
	}
	wanted := found.Wanted(manifest)
	mask, err := p.maskOf(w, found.Live)
	if err == nil {
		w.drift.Fields, _ = mask.apply(diffObjects(found.Live, wanted), found.Live, wanted)
	}
	return err
}

// unrepaired returns the way out of drift that the add-on does not repair, or "" if it does.
func (a *entry) unrepaired() string {
	if drift := a.unit().Drift; drift.Mode != addon.RepairDrift {
		return drift.Advice
	}
	return ""
}
