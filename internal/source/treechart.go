package source

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// A TreeChartRef names a chart inside an Artifact.
type TreeChartRef struct {
	// Path is a chart's folder or archive, from the top of the tree.
	Path string
	// Values has paths from the top of the tree too.
	Values ValuesFiles
	// Repositories holds the access for dependencies, by repository URL. Others are fetched anonymously.
	Repositories map[string]Access
}

// ValuesFiles are merged in order and, as in Flux, replace a chart's values.yaml.
// If none is named or found, the chart keeps its own.
type ValuesFiles struct {
	Paths         []string
	IgnoreMissing bool
}

// ChartFromTree is TreeChart for dependencies that need no credentials and values files that must exist.
func (f *Fetcher) ChartFromTree(ctx context.Context, artifact *Artifact, path string, valuesFiles ...string) (*Chart, error) {
	return f.TreeChart(ctx, artifact, TreeChartRef{Path: path, Values: ValuesFiles{Paths: valuesFiles}})
}

// TreeChart packs a chart in a tree with the dependencies that charts/ lacks.
// Those at file:// cannot leave the tree.
func (f *Fetcher) TreeChart(ctx context.Context, artifact *Artifact, ref TreeChartRef) (*Chart, error) {
	key := keyOf(artifact.Digest, ref, pinningOf(ctx).key())
	if folder, onDisk := artifact.FS().(*Folder); onDisk {
		key += folder.id // Each must be read, since it stores only what was.
	}
	return installable(f.parsed.do(ctx, key, func(ctx context.Context) (*Chart, error) {
		fetch := func(dependency ChartRef) (*Chart, error) {
			dependency.Access = ref.accessTo(dependency.Repo)
			return f.anyChart(ctx, dependency)
		}
		c, err := packer{open: openWithin(artifact.FS()), fetch: fetch}.chartAt(rootedPath(ref.Path))
		if err != nil {
			return nil, err
		}
		return c.withValues(ref.Values, artifact.FS())
	}))
}

func (r TreeChartRef) accessTo(repo string) Access {
	for _, known := range slices.Sorted(maps.Keys(r.Repositories)) {
		if strings.TrimRight(known, "/") == strings.TrimRight(repo, "/") {
			return r.Repositories[known]
		}
	}
	return Access{}
}

// ChartFromArtifact reads an OCI artifact that is itself a chart, whether its layer was copied or extracted.
func ChartFromArtifact(artifact *Artifact) (*Chart, error) {
	folder, onDisk := artifact.FS().(*Folder)
	if !onDisk {
		return ChartFromArchive(artifact.Archive())
	}
	archive, err := folder.PackAll()
	if err != nil {
		return nil, err
	}
	return ChartFromArchive(archive)
}

// WithValuesFiles returns the chart with default values taken from files inside it.
func (c *Chart) WithValuesFiles(values ValuesFiles) (*Chart, error) { return c.withValues(values, nil) }

// withValues reads the files from fsys, or from the chart if that is nil.
func (c *Chart) withValues(values ValuesFiles, fsys fs.FS) (*Chart, error) {
	if len(values.Paths) == 0 {
		return c, nil
	}
	content, err := unpackChart(c.Archive, newBudget(MaxUnpackedSize), 0)
	if err == nil && fsys == nil {
		fsys, err = content.fs()
	}
	if err != nil {
		return nil, err
	}
	merged, err := values.merge(fsys)
	if err != nil {
		return nil, err
	}
	if merged == nil {
		return c, nil
	}
	if content["values.yaml"], err = yaml.Marshal(merged); err != nil {
		return nil, err
	}
	return c.repacked(content)
}

func (v ValuesFiles) merge(fsys fs.FS) (merged map[string]any, err error) {
	b := newBudget(MaxValuesSize)
	for _, name := range v.Paths {
		if name = rootedPath(name); !fs.ValidPath(name) {
			return nil, fail(permanent, "values file %s is outside the source", name)
		}
		info, err := fs.Stat(fsys, name)
		if errors.Is(err, fs.ErrNotExist) && v.IgnoreMissing {
			continue
		} else if err != nil {
			return nil, fail(refused|missing, "values file %s is not in the source; check the path and the ignore rules", name)
		}
		data, err := readRegular(fsys, name, info, b)
		if err != nil {
			return nil, err
		}
		if cause := manifest.Damage(data); cause != "" {
			return nil, fail(permanent, "values file %s: %s", name, cause)
		}
		layer, err := loader.LoadValues(bytes.NewReader(withoutBOM(data)))
		if err != nil {
			return nil, fail(permanent, "values file %s: %w", name, err)
		}
		merged = loader.MergeMaps(merged, layer)
	}
	return merged, nil
}
