package helmimport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// match is a chart with which a HelmChart adopts a release.
type match struct {
	candidate
	// differing names the objects that it does not render as they are installed.
	differing []string
	// integers and quoted are the numbers that were integers: those that go into set, and those that become strings.
	integers, quoted []secret.Leaf
	// changed are the numbers that a HelmChart may not give to the chart as the release did.
	changed []secret.Leaf
}

// checkNumbers refuses a HelmChart whose next upgrade could change a number.
func (m *match) checkNumbers() error {
	if len(m.changed) == 0 {
		return nil
	}
	return fmt.Errorf("a HelmChart cannot give the chart %s as the release did, so its next upgrade could change those numbers; "+
		"upgrade the release with them in a values file or under --set-string, and import again", keysOf(m.changed))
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
	found, err := im.reproduce(ctx, r, c)
	if err == nil && len(found.differing) > 0 && len(found.changed) == 0 && hasSubcharts(c.chart) && !c.given {
		return nil, fmt.Errorf("its chart does not render %s as installed, and Helm stores no subcharts to compare", found.differences())
	}
	return found, err
}

// reproduce finds the form of the values that comes closest to the installed objects. It fails unless the chart adopts the release.
func (im *importer) reproduce(ctx context.Context, r *installed, c candidate) (*match, error) {
	search := numberSearch{numbers: wholeNumbers(r.stored.Config), installed: release.Contents{Objects: r.record.Objects, Hooks: r.hooks}}
	search.render = func(integers []secret.Leaf) (*release.Rendering, error) {
		rendering, adopts, err := im.render(ctx, r, r.specOf(c, integers, nil), c.chart)
		if err != nil {
			return nil, fmt.Errorf("its chart does not render with the release's values: %w", err)
		} else if !adopts {
			return nil, errors.New("its chart has other defaults or subcharts than the release, so applying would upgrade it; helm upgrade --reuse-values can cause that")
		}
		return rendering, nil
	}
	best, suspects, err := search.run(func(rendering *release.Rendering) (*release.Rendering, error) {
		return im.Helm.RenderAgain(ctx, rendering)
	})
	if err != nil {
		return nil, err
	}
	found := &match{candidate: c, differing: objectsOf(best.differing), changed: suspects}
	if len(found.differing) > 0 && len(best.misprinted) == 0 {
		// With a post-renderer, adoption compares the objects, less what depends on chance, the time or lookup.
		spec := r.specOf(c, best.integers, nil)
		spec.PostRender = &release.PostRender{Run: func(manifests []byte) ([]byte, error) { return manifests, nil }}
		if _, same, _ := im.render(ctx, r, spec, c.chart); same { // Without an answer, the objects count as different.
			found.differing, found.changed = nil, nil
		}
	}
	found.integers = filter(best.integers, r.values.fitsSet)
	found.quoted = filter(best.integers, func(number secret.Leaf) bool { return !r.values.fitsSet(number) })
	if len(found.changed) == 0 && len(found.quoted) > 0 && !im.rendersSameQuoted(ctx, r, found) {
		found.changed = found.quoted
	}
	return found, nil
}

// rendersSameQuoted reports whether an upgrade renders the same with the quoted numbers as with integers.
func (im *importer) rendersSameQuoted(ctx context.Context, r *installed, found *match) bool {
	integers := slices.Concat(found.integers, found.quoted)
	var renderings [3]*release.Rendering
	for i, quoted := range [][]secret.Leaf{nil, nil, found.quoted} {
		spec := r.specOf(found.candidate, integers, quoted)
		spec.Force = "import" // The strings are other values, and so render as an upgrade. The integers must too.
		var err error
		if renderings[i], _, err = im.render(ctx, r, spec, found.chart); err != nil {
			return false
		}
	}
	first, repeated, quoted := renderings[0].Everything(), renderings[1].Everything(), renderings[2].Everything()
	// An object with a random name has no counterpart.
	isNamed := func(f field) bool { return slices.Contains(object.Refs(first), f.ref) }
	return !slices.ContainsFunc(differingFields(first, quoted, differingFields(first, repeated, nil)), isNamed) && len(first) == len(quoted) &&
		len(misprints(integers, renderings[0].Contents, renderings[2].Contents)) == 0
}

// specOf returns what a HelmChart asks for that has this chart, and those numbers as integers and as strings.
func (r *installed) specOf(c candidate, integers, quoted []secret.Leaf) release.Spec {
	spec := release.Spec{Identity: r.Identity, Values: retyped(r.stored.Config, integers, quoted)}
	// ClearValues keeps the secret ones out of a template's error.
	spec.ClearValues = loader.MergeMaps(spec.Values, secret.BlankAll(r.values.secret))
	if c.path == "" {
		spec.Chart.Accepts = func(version string) bool { return version == c.chart.Version }
	}
	return spec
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
