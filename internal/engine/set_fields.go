package engine

import (
	"context"
	"errors"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/schema"
)

func (env liveEnv) Schemas(ctx context.Context) *schema.Cluster {
	return schema.ReadFrom(ctx, env.engine.options.Cluster)
}

// fieldChecker returns a checker for the schemas that the target has now. It serves one batch of writes.
func (p *pass) fieldChecker() *schema.Checker {
	from := p.engine.options.Cluster // The add-on's account may not be allowed to read CRDs.
	if p.unit.Kubeconfig != nil {
		from = p.target
	}
	return schema.NewChecker().Against(schema.ReadFrom(p.ctx, from))
}

// checkFields refuses an object with a field that the target does not know. The server refuses most of
// them too, but silently drops one whose feature gate is off, or for whose parent a CRD lists no properties.
func (p *pass) checkFields(m *member, checker *schema.Checker) error {
	if m.Addon || m.rule.Shared {
		return nil
	}
	o := manifest.Object{Unstructured: m.desired.ToUnstructured()}
	var errs []error
	for _, problem := range append(checker.CheckInCluster(o, false), checker.CheckGates(p.ctx, p.target, o, m.Ref)...) {
		errs = append(errs, errors.New(problem.Message))
	}
	return fault.Stall(errors.Join(errs...))
}
