package helmimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// match is a chart with which a HelmChart adopts a release.
type match struct {
	candidate
	// reproduces is set if it renders the installed objects and hooks.
	reproduces bool
	// integers are the values that must be integers for that, as they were under --set.
	integers []secret.Leaf
}

// findChart returns the first repository's chart that reproduces the release, or else the first that adopts it.
func (im *importer) findChart(ctx context.Context, r *installed) (*match, error) {
	name, version := r.record.ChartName, r.record.ChartVersion
	var adopting *match
	var reasons []string
	for _, repository := range im.repositories.inOrderFor(name) {
		c, err := im.repositories.fetch(ctx, repository, name, version)
		var found *match
		if err == nil {
			found, err = im.compare(ctx, r, c)
		}
		switch {
		case err == nil && (found.reproduces || !hasSubcharts(c.chart)):
			return found, nil
		case err == nil && adopting == nil:
			adopting = found
		case err != nil && !errors.Is(err, errAbsent):
			reasons = append(reasons, fmt.Sprintf("%s: %v", repository, err))
		}
	}
	switch {
	case adopting != nil:
		return adopting, nil
	case len(im.repositories.all) == 0:
		reasons = []string{"helm has no repositories"}
	case len(reasons) == 0:
		reasons = []string{"no repository has it"}
	}
	return nil, fmt.Errorf("chart %s %s was not found (%s); name its repository, registry or folder with --repo", name, version, strings.Join(reasons, "; "))
}

// compare returns why a chart is not the release's, if so. Whether Keelson would adopt the release is asked of the code that decides it.
func (im *importer) compare(ctx context.Context, r *installed, c candidate) (*match, error) {
	chart, err := c.chart.Load()
	if err != nil {
		return nil, err
	}
	source.RestoreSchema(chart)
	if !hasSameFiles(chart, r.stored.Chart) {
		return nil, errors.New("its chart of that name and version has other content")
	}
	spec := release.Spec{Identity: r.Identity}
	if c.path == "" {
		spec.Chart.Accepts = func(version string) bool { return version == c.chart.Version }
	}
	// With a post-renderer, adoption compares the objects, where it otherwise goes by the chart's files.
	strict := spec
	strict.PostRender = &release.PostRender{Run: func(manifests []byte) ([]byte, error) { return manifests, nil }}
	for _, integers := range integerChoices(r.values.plain) {
		strict.Values = withIntegers(r.stored.Config, integers)
		if same, _ := im.adopts(ctx, r, strict, c.chart); same { // An error is told below.
			return &match{c, true, integers}, nil
		}
	}
	spec.Values = r.stored.Config
	switch adopts, err := im.adopts(ctx, r, spec, c.chart); {
	case err != nil:
		return nil, fmt.Errorf("its chart does not render with the release's values: %w", err)
	case !adopts:
		return nil, errors.New("its chart has other defaults or subcharts than the release, so applying would upgrade it; helm upgrade --reuse-values can cause that")
	case hasSubcharts(c.chart) && !c.given:
		return nil, errors.New("its chart renders other objects than are installed, and Helm stores no subcharts to compare")
	}
	return &match{candidate: c}, nil
}

func (im *importer) adopts(ctx context.Context, r *installed, spec release.Spec, chart *source.Chart) (bool, error) {
	rendering, err := im.Helm.Render(ctx, &spec, chart, r.record, release.Target{APIs: im.Cluster.APIs(), Cluster: im.Cluster})
	if err != nil {
		return false, err
	}
	return rendering.Err == nil && release.Classify(r.record, &spec, rendering, time.Now()) == release.Equivalent, rendering.Err
}

// hasSameFiles compares what Helm stores unchanged. It rewrites the default values under --reuse-values, and for subcharts.
func hasSameFiles(a, b *chartv2.Chart) bool {
	byName := func(chart *chartv2.Chart) map[string][]byte {
		files := map[string][]byte{}
		for _, list := range [][]*common.File{chart.Templates, chart.Files} {
			for _, file := range list {
				files[file.Name] = file.Data
			}
		}
		return files
	}
	return a.AppVersion() == b.AppVersion() && bytes.Equal(a.Schema, b.Schema) && maps.EqualFunc(byName(a), byName(b), bytes.Equal)
}

func hasSubcharts(chart *source.Chart) bool {
	loaded, err := chart.Loaded()
	return err == nil && len(loaded.Dependencies()) > 0
}
