package helmrelease

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// Pin implements addon.Pinner. The version of any chart but one in a HelmRepository is its source's pin.
func (f *Frontend) Pin(ctx context.Context, o *object.Object, env addon.Env) (*addon.Pin, error) {
	var hr helmv2.HelmRelease
	if err := o.Decode(&hr); err != nil || hr.Spec.Chart == nil || hr.Spec.Chart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		return nil, err
	}
	spec := hr.Spec.Chart.Spec
	from, err := f.options.Source(o.Ref(), spec.SourceRef.Kind, spec.SourceRef.Namespace, spec.SourceRef.Name)
	if err != nil {
		return nil, err
	}
	pin, err := flux.ChartPin(ctx, env, from, spec.Chart, spec.Version, "spec", "chart", "spec", "version")
	if last := hr.Status.History.Latest(); last != nil {
		pin.Recorded = last.ChartVersion
	}
	return pin, err
}
