package release

import (
	"context"
	"errors"
	"fmt"
)

// ErrNotCompared accompanies an answer that goes only by a revision's values and its chart's version.
var ErrNotCompared = errors.New("its release is not compared with its chart, which cannot be fetched")

// Matches reports whether a release that Keelson leaves alone is what is asked for. Another program's revision is
// compared with the chart, as for adoption. If the chart cannot be had, the answer is true with ErrNotCompared.
func (h *Helm) Matches(ctx context.Context, record *Record, spec *Spec, target Target) (bool, error) {
	var version string
	switch {
	case !record.Deployed() || spec.Chart.Fetch == nil:
		return false, nil
	case record.Note.Request != "":
		return record.Note.Request == spec.Request(), nil
	case record.values != digestValues(spec.Values):
		return false, nil
	case spec.Chart.Accepts != nil && !spec.Chart.Accepts(record.ChartVersion):
		return false, nil
	case spec.Chart.Accepts != nil:
		version = record.ChartVersion
	}
	chart, err := spec.Chart.Fetch(ctx, version)
	if err != nil {
		return true, fmt.Errorf("%w: %s", ErrNotCompared, err.Error())
	}
	if chart.Name != record.ChartName || (version == "" && chart.Version != record.ChartVersion) {
		return false, nil
	}
	stored, err := newStore(ctx, target.Cluster, spec.Identity).current(spec.Name)
	if err != nil {
		return false, fmt.Errorf("read %s: %w", spec.Ref(), err)
	}
	// Adoption takes a published chart's subcharts at their word. Here the objects are compared.
	compared := *record
	compared.Inherited = record.Inherited && !hasSubcharts(stored)
	rendering, err := h.renderDeployed(ctx, &Rendering{Chart: chart, key: renderKey(spec, chart, target.APIs), spec: spec, target: target}, &compared, stored)
	switch {
	case err != nil:
		return false, err
	case !rendering.reproduces && transient(rendering.Err):
		return false, rendering.Err
	}
	return rendering.reproduces, nil
}
