package release

import (
	"context"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common/util"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// basis is the stored revision that a rendering goes by. It is zero for a first install.
type basis struct {
	record              types.UID
	number              int
	mayStay, vouchedFor bool
}

func basisOf(r *Record, spec *Spec, chart *source.Chart) basis {
	if r.Uninstalled() || !r.EverDeployed || r.Namespace != spec.Namespace {
		return basis{}
	}
	return basis{
		record: r.uid, number: r.Number, vouchedFor: r.Inherited && spec.vouchedFor(),
		mayStay: r.mayStay(spec, chart) && r.Note.Verdict == "", // A revision that failed its tests is made again.
	}
}

func renderKey(spec *Spec, chart *source.Chart, apis *cluster.APIs) string {
	install, upgrade := spec.Install, spec.Upgrade
	return object.Digest(spec.Identity, spec.Request(), spec.Adjust.digest(), chart.Digest, apis.Version.GitVersion,
		install.SkipSchemaValidation, install.CRDs, upgrade.SkipSchemaValidation, upgrade.CRDs, upgrade.ReuseValues)
}

// Valid reports whether the rendering is that of the request, for this release and a cluster with these APIs.
func (r *Rendering) Valid(spec *Spec, record *Record, apis *cluster.APIs) bool {
	apis = apis.With(r.created)
	return r.key == renderKey(spec, r.Chart, apis) && r.basis == basisOf(record, spec, r.Chart) && r.Asked.Hold(apis) && r.placed(apis)
}

// Keep saves a rendering for the next Render of the same input.
func (h *Helm) Keep(rendering *Rendering) { h.kept.Store(rendering.key, rendering) }

// Render previews a release as the next action will render it: as an install, or as the upgrade of record, which
// is nil if there is none. If the deployed revision is what is asked for, the preview is of that revision.
func (h *Helm) Render(ctx context.Context, spec *Spec, chart *source.Chart, record *Record, target Target) (*Rendering, error) {
	next := &Rendering{Chart: chart, key: renderKey(spec, chart, target.APIs), basis: basisOf(record, spec, chart), spec: spec, target: target}
	if kept, ok := h.kept.Load(next.key); ok {
		rendering := kept.(*Rendering)
		if rendering.Err == nil {
			h.kept.Delete(next.key)
		}
		if rendering.Valid(spec, record, target.APIs) {
			return rendering, nil
		}
	}
	next.target.upgrades = next.basis.number
	var stored *releasev1.Release
	if next.basis.number > 0 && (spec.Upgrade.ReuseValues || (next.basis.mayStay && record.Note.Request == "")) {
		var err error
		if stored, err = newStore(ctx, target.Cluster, spec.Identity).current(spec.Name); err != nil {
			return nil, fmt.Errorf("read %s: %w", spec.Ref(), err)
		}
	}
	if next.basis.mayStay {
		deployed, err := h.renderDeployed(ctx, next.blank(), record, stored)
		if err != nil || (deployed.Err == nil && record.equivalent(spec, deployed)) {
			return deployed, err
		}
		next.reproduces = deployed.reproduces
	}
	if stored != nil && spec.Upgrade.ReuseValues {
		defaults, values, err := reusedValues(spec, stored)
		if err != nil {
			return nil, err
		}
		next.defaults, next.spec = defaults, withStoredValues(values, spec)
	}
	rendering, err := h.run(ctx, next)
	if err == nil && record.Answers(spec, target.APIs) {
		rendering.Tentative = true // No action is due, so nothing fails if it does not render.
	}
	return rendering, err
}

// renderDeployed renders the chart as the deployed revision was. stored is that revision, if it has been read.
func (h *Helm) renderDeployed(ctx context.Context, r *Rendering, record *Record, stored *releasev1.Release) (*Rendering, error) {
	r.target.upgrades = record.Number - 1
	if stored != nil && record.values != digestValues(r.spec.Values) {
		r.spec = withStoredValues(stored.Config, r.spec)
	}
	r, err := h.run(ctx, r)
	if err == nil && record.Note.Request == "" {
		r.reproduces, err = r.madeRevision(ctx, record, stored)
	}
	return r, err
}

// reusedValues returns what Helm's upgrade renders under ReuseValues: the stored revision's values take the place of
// the new chart's own, and those that it was given lie below the new ones.
func reusedValues(spec *Spec, stored *releasev1.Release) (defaults, values map[string]any, err error) {
	if defaults, err = util.CoalesceValues(stored.Chart, stored.Config); err != nil {
		return nil, nil, fmt.Errorf("reuse the values of %s: %w", spec.Ref(), err)
	}
	return defaults, util.CoalesceTables(cloneMaps(spec.Values), stored.Config), nil
}
