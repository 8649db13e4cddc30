package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// trial renders a release with other inputs, to learn what depends on them. Nothing of it is installed
// or shown, so the values schema, required and fail do not stop it.
type trial struct {
	// load returns a copy of the chart that may be changed.
	load   func() (*chartv2.Chart, error)
	spec   *Spec
	target Target
	values map[string]any
	// defaults changes the values.yaml of the chart and of each subchart.
	defaults func(chart *chartv2.Chart, leaf secret.Leaf) any
	funcs    template.FuncMap
	// hasEveryAPI answers yes to each question about the target's APIs.
	hasEveryAPI bool
}

// everyAPI stands in for .Capabilities.APIVersions.
type everyAPI []string

// Has is called by templates.
func (everyAPI) Has(string) bool { return true }

// run gives up after RenderTimeout, since a template cannot be cancelled.
func (t trial) run(ctx context.Context) ([]*object.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, RenderTimeout)
	defer cancel()
	var objects []*object.Object
	done := make(chan error, 1)
	go func() {
		done <- fault.Survive(func() (err error) {
			objects, err = t.render(ctx)
			return err
		})
	}()
	select {
	case err := <-done:
		return objects, err
	case <-ctx.Done():
		return nil, fmt.Errorf("the chart did not render: %w", context.Cause(ctx))
	}
}

func (t trial) render(ctx context.Context) ([]*object.Object, error) {
	chart, err := t.load()
	if err != nil {
		return nil, err
	}
	for _, each := range withSubcharts(chart) {
		each.Values = secret.MapLeaves(each.Values, func(leaf secret.Leaf) any { return t.defaults(each, leaf) })
	}
	if err := chartutil.ProcessDependencies(chart, t.values); err != nil {
		return nil, err
	}
	capabilities := capabilitiesOf(t.target.APIs)
	values, err := util.ToRenderValuesWithSchemaValidation(chart, t.values, t.target.releaseOptions(t.spec.Identity), capabilities, true)
	if err != nil {
		return nil, err
	}
	if t.hasEveryAPI {
		values["Capabilities"] = &struct {
			*common.Capabilities
			APIVersions everyAPI
		}{capabilities, everyAPI(capabilities.APIVersions)}
	}
	funcs := template.FuncMap{
		"fail": func(string) string { return "" },
		"required": func(_ string, value any) any {
			if value == nil {
				return ""
			}
			return value
		},
	}
	maps.Copy(funcs, t.funcs)
	files, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, chart, values)
	if err != nil {
		return nil, err
	}
	rendered, err := outputOf(files)
	if err != nil {
		return nil, err
	}
	manifest, hooks, err := rendered.postRender(t.spec.finishing(new(string)))
	if err != nil {
		return nil, err
	}
	contents, err := parseContents(manifest, hooks, t.spec.Namespace, t.target.APIs)
	return contents.all(), err
}

// renderElsewhere renders the same input at another time, with other random values, and with nothing to look up.
// upgrades is the revision to go on from, or zero for a first install.
func (r *Rendering) renderElsewhere(ctx context.Context, upgrades int) ([]*object.Object, error) {
	return trial{
		load: r.load, spec: r.spec, target: Target{APIs: r.target.APIs.With(r.created), upgrades: upgrades}, values: r.spec.Values,
		defaults: func(_ *chartv2.Chart, leaf secret.Leaf) any { return leaf.Value },
		funcs:    template.FuncMap{"lookup": lookupIn(ctx, nil), "now": func() time.Time { return time.Unix(0, 0) }},
	}.run(ctx)
}

func (c Contents) all() []*object.Object { return slices.Concat(c.Objects, c.Hooks, c.Tests) }

func withSubcharts(chart *chartv2.Chart) []*chartv2.Chart {
	charts := []*chartv2.Chart{chart}
	for _, subchart := range chart.Dependencies() {
		charts = append(charts, withSubcharts(subchart)...)
	}
	return charts
}
