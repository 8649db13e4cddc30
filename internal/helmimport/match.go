package helmimport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// match is a chart with which a HelmChart adopts a release.
type match struct {
	candidate
	// differing names the objects that it does not render as they are installed.
	differing []string
	// integers are the values that must be integers, as they were under --set.
	integers []secret.Leaf
}

func (m *match) differences() string {
	const shown = 3
	if more := len(m.differing) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(m.differing[:shown], ", "), more)
	}
	return strings.Join(m.differing, ", ")
}

// findChart returns the first repository's chart that adopts the release. Of those with subcharts, it prefers one that renders the installed objects.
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
		case err == nil && (len(found.differing) == 0 || !hasSubcharts(c.chart)):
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
	var closest *match
	var firstErr error
	for _, integers := range integerChoices(r.values.plain) {
		found, err := im.try(ctx, r, c, integers)
		switch {
		case err != nil:
			firstErr = cmp.Or(firstErr, err)
		case len(found.differing) == 0:
			return found, nil
		case closest == nil || len(found.differing) < len(closest.differing):
			closest = found
		}
	}
	switch {
	case closest == nil:
		return nil, firstErr
	case hasSubcharts(c.chart) && !c.given:
		return nil, fmt.Errorf("its chart does not render %s as installed, and Helm stores no subcharts to compare", closest.differences())
	}
	return closest, nil
}

// try fails unless a HelmChart with that chart and those integers adopts the release.
func (im *importer) try(ctx context.Context, r *installed, c candidate, integers []secret.Leaf) (*match, error) {
	spec := release.Spec{Identity: r.Identity, Values: withIntegers(r.stored.Config, integers)}
	// ClearValues keeps the secret ones out of a template's error.
	spec.ClearValues = loader.MergeMaps(spec.Values, secret.BlankAll(r.values.secret))
	if c.path == "" {
		spec.Chart.Accepts = func(version string) bool { return version == c.chart.Version }
	}
	rendering, adopts, err := im.render(ctx, r, spec, c.chart)
	if err != nil {
		return nil, fmt.Errorf("its chart does not render with the release's values: %w", err)
	} else if !adopts {
		return nil, errors.New("its chart has other defaults or subcharts than the release, so applying would upgrade it; helm upgrade --reuse-values can cause that")
	}
	found := &match{candidate: c, integers: integers}
	if len(differingObjects(r.record.Objects, rendering.Objects, rendering.Objects)) == 0 {
		return found, nil
	}
	// With a post-renderer, adoption compares the objects, less what depends on chance, the time or lookup.
	spec.PostRender = &release.PostRender{Run: func(manifests []byte) ([]byte, error) { return manifests, nil }}
	if _, same, _ := im.render(ctx, r, spec, c.chart); same { // Without an answer, the objects count as different.
		return found, nil
	}
	again, err := im.Helm.RenderAgain(ctx, rendering)
	if err != nil {
		return nil, err
	}
	found.differing = differingObjects(r.record.Objects, rendering.Objects, again.Objects)
	return found, nil
}

func (im *importer) render(ctx context.Context, r *installed, spec release.Spec, chart *source.Chart) (rendering *release.Rendering, adopts bool, err error) {
	if rendering, err = im.Helm.Render(ctx, &spec, chart, r.record, release.Target{APIs: im.Cluster.APIs(), Cluster: im.Cluster}); err != nil {
		return nil, false, err
	}
	return rendering, rendering.Err == nil && release.Classify(r.record, &spec, rendering, time.Now()) == release.Equivalent, rendering.Err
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
