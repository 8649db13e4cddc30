package flux

import (
	"context"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// ChartPin returns the pin of a chart in a HelmRepository. field is the path of its version.
func ChartPin(ctx context.Context, env addon.Env, from object.Ref, chart, version string, field ...string) (*addon.Pin, error) {
	ref := &source.ChartRef{Chart: chart, Version: version}
	repository, err := artifactOf[*Repository](ctx, env, from)
	if err == nil {
		ref.Repo, ref.Access = repository.URL, repository.Access
	}
	return &addon.Pin{Field: field, Text: version, Query: source.VersionQuery{Chart: ref}}, err
}
