package helmchart

import (
	"context"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/secret"
)

// InheritSecrets has a Job treat all its values as secret, if a set has put a secret into the HelmChart
// or its config, or if the Job may not look. Its files do not say which values those are.
func InheritSecrets(ctx context.Context, request release.JobRequest) {
	for _, ref := range []object.Ref{request.Addon, object.NewRef(configKind.GroupKind(), request.Addon.Namespace, request.Addon.Name)} {
		if live, err := request.Cluster.Fetch(ctx, ref, ""); err != nil || (live != nil && secret.HasMarked(live.GetAnnotations())) {
			request.Spec.ClearValues = map[string]any{}
		}
	}
}
