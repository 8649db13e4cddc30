package engine

import (
	"context"
	"errors"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/schema"
)

func (env liveEnv) Schemas(ctx context.Context) *schema.Cluster {
	return schema.ReadFrom(ctx, env.engine.options.Cluster)
}

// fieldChecker returns a checker for the CRDs that the target has now. It serves one batch of writes.
func (p *pass) fieldChecker() *schema.Checker {
	from := p.engine.options.Cluster // The add-on's account may not be allowed to read CRDs.
	if p.unit.Kubeconfig != nil {
		from = p.target
	}
	return schema.NewChecker().Against(schema.ReadFrom(p.ctx, from))
}

// checkFields refuses a custom object with a field that its CRD lacks. The server refuses most of them
// too, but drops without a word what lies in an object for which the CRD lists no properties.
func (m *member) checkFields(checker *schema.Checker) error {
	if !graph.IsCustom(m.Ref.Group) || m.Addon || m.rule.Shared {
		return nil
	}
	var errs []error
	for _, problem := range checker.CheckInCluster(manifest.Object{Unstructured: m.desired.Thaw()}, false) {
		errs = append(errs, errors.New(problem.Message))
	}
	return fault.Stall(errors.Join(errs...))
}
