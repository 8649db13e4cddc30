package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/keelson-dev/keelson/internal/cluster"
)

// History returns the stored revisions without their objects, the oldest first.
func History(ctx context.Context, c *cluster.Cluster, spec *Spec) ([]Revision, error) {
	id := spec.Identity
	all, err := newStore(ctx, c, id).Query(map[string]string{"owner": "helm", "name": id.Name})
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("read %s: %w", id.Ref(), err)
	}
	var revisions []Revision
	for _, each := range all {
		stored := each.(*releasev1.Release)
		revision := summarize(stored, Contents{})
		if stored.Info.Status == common.StatusFailed {
			objects, _ := parseObjects(stored.Manifest, id.Namespace, c.APIs())
			revision.Description = describeFailure(ctx, stored, objects, spec)
		}
		revisions = append(revisions, revision)
	}
	slices.SortFunc(revisions, func(a, b Revision) int { return a.Number - b.Number })
	return revisions, nil
}

// StoredValues reads the values that the revision was made with.
func (r *Record) StoredValues(ctx context.Context, c *cluster.Cluster, id Identity) (map[string]any, error) {
	stored, err := newStore(ctx, c, id).load(r.key)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", id.Ref(), err)
	}
	return stored.Config, nil
}
