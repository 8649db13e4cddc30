package source

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"
)

const chartFile = "Chart.yaml"

// ChartInfo is what a chart says of itself.
type ChartInfo struct {
	Name, Version string
	// Repositories are those of its dependencies.
	Repositories []string
}

// ChartAt describes the chart, a folder or an archive, at a path from the top of the tree. It packs nothing.
func (a *Artifact) ChartAt(name string) (ChartInfo, error) {
	name = rootedPath(name)
	info, err := fs.Stat(a.FS(), name)
	if err == nil && !info.IsDir() {
		data, err := readRegular(a.FS(), name, info, newBudget(MaxChartSize))
		if err != nil {
			return ChartInfo{}, err
		}
		packed, err := ChartFromArchive(data)
		if err != nil {
			return ChartInfo{}, fmt.Errorf("%s: %w", name, err)
		}
		return ChartInfo{Name: packed.Name, Version: packed.Version}, nil
	}
	name = path.Join(name, chartFile)
	if info, err = fs.Stat(a.FS(), name); err != nil {
		return ChartInfo{}, fail(refused|missing, "%s is not in revision %s; check the path and the ignore rules", name, a.Revision)
	}
	data, err := readRegular(a.FS(), name, info, newBudget(MaxValuesSize))
	if err != nil {
		return ChartInfo{}, err
	}
	var metadata chart.Metadata
	if err := yaml.Unmarshal(withoutBOM(data), &metadata); err != nil {
		return ChartInfo{}, fail(permanent, "%s: %w", name, err)
	}
	metadata.APIVersion = cmp.Or(metadata.APIVersion, chart.APIVersionV1) // As Helm's loader does.
	if err := metadata.Validate(); err != nil {
		return ChartInfo{}, fail(permanent, "%s: %w", name, err)
	}
	described := ChartInfo{Name: metadata.Name, Version: metadata.Version}
	for _, dependency := range metadata.Dependencies {
		described.Repositories = append(described.Repositories, dependency.Repository)
	}
	return described, nil
}

// Chart describes the chart that the tree is, as ChartFromArtifact would read it.
func (a *Artifact) Chart() (ChartInfo, error) {
	if _, err := fs.Stat(a.FS(), chartFile); err != nil {
		if found, _ := fs.Glob(a.FS(), "*/"+chartFile); len(found) > 0 {
			return a.ChartAt(path.Dir(found[0]))
		}
	}
	return a.ChartAt(".")
}

// WithVersion returns the chart under another version.
func (c *Chart) WithVersion(version string) (*Chart, error) {
	if version == c.Version {
		return c, nil
	}
	content, err := unpackChart(c.Archive, newBudget(MaxUnpackedSize), 0)
	if err != nil {
		return nil, err
	}
	var metadata chart.Metadata
	if err := yaml.Unmarshal(withoutBOM(content[chartFile]), &metadata); err != nil {
		return nil, fail(permanent, "%s: %w", chartFile, err)
	}
	metadata.Version = version
	if content[chartFile], err = yaml.Marshal(metadata); err != nil {
		return nil, err
	}
	return c.repacked(content)
}

// WithBuild puts build metadata in place of any that a version has. Empty metadata changes nothing.
func WithBuild(version, build string) string {
	parsed, err := semver.NewVersion(version)
	if err != nil || build == "" {
		return version
	}
	return semver.New(parsed.Major(), parsed.Minor(), parsed.Patch(), parsed.Prerelease(), build).String()
}

// Exact reports whether the reference names one version and not a range.
func (r ChartRef) Exact() bool { return isExact(r.Version) }

// Allows reports whether a version is in the reference's range.
func (r ChartRef) Allows(version string) bool {
	_, err := pickVersion([]string{version}, r.Version)
	return err == nil
}
