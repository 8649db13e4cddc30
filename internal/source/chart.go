package source

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// A Chart is a packed Helm chart that has been checked. Callers share it and must not change it.
type Chart struct {
	Name, Version string
	// Digest is "sha256:..." of Archive.
	Digest string
	// ContentDigest covers only the files' names and bytes. It survives
	// repacking and a change of compressor, so it tells whether a chart changed.
	ContentDigest string
	Archive       []byte
	// Mismatches are warnings, one for each archive in it that lacks the digest that its index gives.
	Mismatches []string
	// Stale is why the server could not be asked, if this is its last cached answer.
	Stale error
	// Warnings name what the values schemas refer to and Keelson does not read.
	Warnings []string

	promised string // the digest that its index gives, if any

	loaded *chart.Chart
	unfit  error // why it can serve only as another chart's dependency
}

// ChartFromArchive checks a packed chart.
func ChartFromArchive(data []byte) (*Chart, error) {
	return installable(parseChart(data))
}

// Load returns a copy for Helm to change as it likes. Only the files' bytes are shared.
// Its schemas refer to no other document: see RestoreSchema.
func (c *Chart) Load() (*chart.Chart, error) {
	if c.loaded == nil {
		parsed, err := ChartFromArchive(c.Archive)
		if err != nil {
			return nil, err
		}
		return parsed.loaded, nil
	}
	return cloneChart(c.loaded), nil
}

// Loaded is Load without the copy, for a caller that changes nothing.
func (c *Chart) Loaded() (*chart.Chart, error) {
	if c.loaded == nil {
		return c.Load()
	}
	return c.loaded, nil
}

func installable(c *Chart, err error) (*Chart, error) {
	if err != nil {
		return nil, err
	}
	if c.unfit != nil {
		return nil, c.unfit
	}
	return c, nil
}

func parseChart(data []byte) (*Chart, error) {
	content, err := unpackChart(data, newBudget(MaxUnpackedSize), 0)
	if err != nil {
		return nil, err
	}
	loaded, err := loadChart(content)
	if err != nil {
		return nil, err
	}
	return &Chart{
		Name:          loaded.Name(),
		Version:       loaded.Metadata.Version,
		Digest:        digestOf(data),
		ContentDigest: content.digest(),
		Archive:       data,
		Warnings:      confineSchemas(loaded),
		loaded:        loaded,
		unfit:         checkInstallable(loaded),
	}, nil
}

// parsedOnLoad matches the files that take many times their size in memory once a chart is loaded.
var parsedOnLoad = lazy.Regexp(`^(charts/[^/]+/)*((Chart|requirements)\.(yaml|lock)|values\.(yaml|schema\.json))$`)

// maxNesting bounds charts within charts.
const maxNesting = 16

// unpackChart returns a chart's files by their path within it. It also unpacks
// nested archives against the same budget, where Helm would give each a new one.
func unpackChart(data []byte, b *budget, depth int) (files, error) {
	if len(data) > MaxChartSize {
		return nil, tooLarge("the chart archive", MaxChartSize)
	}
	packed, links, err := unpack(data, b)
	if err != nil {
		return nil, err
	}
	if len(links) > 0 {
		return nil, fail(permanent, "%s is a link or a device, which a chart archive may not hold; pack the chart with `helm package`", links[0])
	}
	_, flat := packed["Chart.yaml"]
	content := files{}
	for _, name := range packed.names() {
		data := packed[name]
		if !flat {
			_, name, _ = strings.Cut(name, "/")
		}
		if name == "" || isFolder(name) {
			continue
		}
		if len(data) > MaxValuesSize && parsedOnLoad().MatchString(name) {
			return nil, tooLarge("the file "+name, MaxValuesSize)
		}
		content[name] = data
		levels, isArchive := subchartDepth(name)
		if depth+levels > maxNesting {
			return nil, fail(permanent, "subcharts are nested deeper than the limit of %d", maxNesting)
		}
		if isArchive {
			if _, err := unpackChart(withoutBOM(data), b, depth+levels); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return content, nil
}

// subchartDepth says how many subcharts deep a file is, and whether Helm would unpack it as one.
func subchartDepth(name string) (levels int, isArchive bool) {
	for {
		inside, ok := strings.CutPrefix(name, "charts/")
		if !ok || strings.IndexAny(inside, "_.") == 0 {
			return levels, false
		}
		levels++
		if _, name, ok = strings.Cut(inside, "/"); !ok {
			return levels, path.Ext(inside) == ".tgz"
		}
	}
}

func loadChart(content files) (*chart.Chart, error) {
	var buffered []*archive.BufferedFile
	for _, name := range content.names() {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: withoutBOM(content[name])})
	}
	loaded, err := loader.LoadFiles(buffered)
	if err != nil {
		return nil, fail(permanent, "not a valid chart: %w", err)
	}
	if v := loaded.Metadata.APIVersion; v != chart.APIVersionV1 && v != chart.APIVersionV2 {
		return nil, fail(permanent, "chart %s has apiVersion %q; only v1 and v2 are supported", loaded.Name(), v)
	}
	sortSubcharts(loaded)
	return loaded, nil
}

// sortSubcharts undoes the map order in which Helm loads them.
func sortSubcharts(c *chart.Chart) {
	slices.SortFunc(c.Dependencies(), func(a, b *chart.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	})
	for _, sub := range c.Dependencies() {
		sortSubcharts(sub)
	}
}

func checkInstallable(c *chart.Chart) error {
	if c.Metadata.Type == "library" {
		return fail(permanent, "chart %s is a library chart, which cannot be installed; name a chart that uses it", c.Name())
	}
	var names []string
	for _, dependency := range missingDependencies(c) {
		names = append(names, dependency.Name)
	}
	if len(names) > 0 {
		return fail(permanent, "chart %s declares dependencies that are missing from charts/: %s; a checkout is not a package, so run `helm dependency build` in it, or use the published chart",
			c.Name(), strings.Join(names, ", "))
	}
	return nil
}

// missingDependencies goes by name and looks one level deep, as Helm does.
func missingDependencies(c *chart.Chart) []*chart.Dependency {
	return slices.DeleteFunc(slices.Clone(c.Metadata.Dependencies), func(d *chart.Dependency) bool {
		return slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == d.Name })
	})
}

func cloneChart(c *chart.Chart) *chart.Chart {
	out := *c
	out.Raw = cloneEach(c.Raw)
	out.Templates = cloneEach(c.Templates)
	out.Files = cloneEach(c.Files)
	out.Values = runtime.DeepCopyJSON(c.Values)

	metadata := *c.Metadata
	metadata.Sources = slices.Clone(metadata.Sources)
	metadata.Keywords = slices.Clone(metadata.Keywords)
	metadata.Maintainers = cloneEach(metadata.Maintainers)
	metadata.Annotations = maps.Clone(metadata.Annotations)
	metadata.Dependencies = cloneEach(metadata.Dependencies)
	for _, d := range metadata.Dependencies {
		d.Tags = slices.Clone(d.Tags)
		d.ImportValues = runtime.DeepCopyJSONValue(d.ImportValues).([]any)
	}
	out.Metadata = &metadata

	if c.Lock != nil {
		out.Lock = new(*c.Lock)
		out.Lock.Dependencies = cloneEach(c.Lock.Dependencies)
	}
	out.SetDependencies()
	for _, sub := range c.Dependencies() {
		out.AddDependency(cloneChart(sub))
	}
	return &out
}

func cloneEach[T any](items []*T) []*T {
	out := slices.Clone(items)
	for i, item := range out {
		if item != nil {
			out[i] = new(*item)
		}
	}
	return out
}
