package charts

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// SourceVersionAnnotation is on a chart that has a release's version, and on its Deployment. It holds the version
// in the repository's Chart.yaml, which is all that a build from source can compare itself with.
const SourceVersionAnnotation = "keelson.dev/source-chart-version"

const (
	metadataFile = "keelson/Chart.yaml"
	valuesFile   = "keelson/values.yaml"
	unsetImage   = "\nimage: \"\"\n"
)

// untaggedSuffix is what git describe adds to the nearest tag.
var untaggedSuffix = lazy.Regexp(`-(\d+-g[0-9a-f]+|dirty)$`)

// ForRelease returns Files with the release's image as the default, and with a version of its own: 1.2.3 for the
// release v1.2.3, and otherwise the source chart's with the release as build metadata. With no image it returns Files.
func ForRelease(release, image string) (fs.FS, error) {
	if image == "" {
		return Files, nil
	}
	files := fstest.MapFS{}
	err := fs.WalkDir(Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := Files.ReadFile(name)
		files[name] = &fstest.MapFile{Data: content}
		return err
	})
	if err != nil {
		return nil, err
	}
	if files[metadataFile].Data, err = withVersion(files[metadataFile].Data, release); err != nil {
		return nil, err
	}
	// The text is edited, so that helm show values still has the comments.
	before, after, found := bytes.Cut(files[valuesFile].Data, []byte(unsetImage))
	if !found {
		return nil, errors.New(valuesFile + " has no empty image to set")
	}
	files[valuesFile].Data = fmt.Appendf(nil, "%s\nimage: %q\n%s", before, image, after)
	return files, nil
}

func withVersion(text []byte, release string) ([]byte, error) {
	var metadata chart.Metadata
	if err := yaml.Unmarshal(text, &metadata); err != nil {
		return nil, err
	}
	metadata.AppVersion = release
	number, err := semver.StrictNewVersion(strings.TrimPrefix(release, "v"))
	if err == nil && !untaggedSuffix().MatchString(release) {
		metadata.Annotations = map[string]string{SourceVersionAnnotation: metadata.Version}
		metadata.Version = number.String()
	} else {
		metadata.Version += "+" + strings.NewReplacer("+", "-", "_", "-").Replace(release)
	}
	if _, err := semver.StrictNewVersion(metadata.Version); err != nil {
		return nil, fmt.Errorf("%q cannot be part of a chart's version: %w", release, err)
	}
	return yaml.Marshal(metadata)
}
