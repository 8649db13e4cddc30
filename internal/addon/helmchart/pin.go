package helmchart

import (
	"context"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Pin implements addon.Pinner.
func (f *Frontend) Pin(ctx context.Context, o *object.Object, env addon.Env) (*addon.Pin, error) {
	chart, err := decode(o)
	if chart == nil {
		return nil, err
	}
	spec := &chart.Spec
	if spec.ChartContent != "" || spec.Chart == "" || isLocal(spec) || strings.Contains(spec.Chart, apiServerToken) {
		return nil, nil
	}
	ref, in := referenceOf(spec), &inputs{ctx: ctx, env: env, namespace: chart.Namespace, unit: &addon.Unit{}}
	ref.Access = in.access(spec, ref.Repo != "")
	pin := &addon.Pin{Field: []string{"spec", "version"}, Text: ref.Version, Query: source.VersionQuery{Chart: &ref}}
	if isArchive(spec.Chart) || pinnedByReference(spec.Chart) {
		pin.Field = []string{"spec", "chart"}
	}
	if !isArchive(spec.Chart) && pinnedByReference(spec.Chart) {
		name, _, hasDigest := strings.Cut(spec.Chart[strings.LastIndexByte(spec.Chart, '/')+1:], "@")
		if _, tag, hasTag := strings.Cut(name, ":"); hasTag {
			pin.Text = tag
		} else if ref.Version != "" {
			pin.Field = []string{"spec", "version"}
		} else {
			return nil, nil
		}
		if hasDigest {
			pin.OverruledBy = "the digest in spec.chart"
		}
	}
	return pin, in.err()
}
