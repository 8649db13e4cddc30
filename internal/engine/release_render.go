package engine

import (
	"cmp"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// render fetches and previews the chart, unless the last preview still holds.
func (p *pass) render(record *release.Record) (*release.Rendering, error) {
	spec, memory := p.unit.Release, &p.release
	known := memory.rendering
	if known != nil && memory.renderedFrom == spec.Request() && known.Valid(spec, p.apis) && (known.Err == nil || p.heldBack(&memory.backoff) != nil) {
		return known, nil //nolint:nilerr // A rendering carries its own error.
	}
	if known != nil && known.Err != nil && !known.Valid(spec, p.apis) {
		memory.backoff = backoff{}
	}
	if err := p.heldBack(&memory.backoff); known == nil && err != nil {
		return nil, err
	}
	memory.rendering = nil
	chart, err := record.Fetch(p.ctx, spec)
	if err != nil {
		err = fault.WithReason(cmp.Or(fault.Reason(err), addon.ReasonChart), addon.SourceError(err))
		if !fault.IsWait(err) && p.ctx.Err() == nil {
			memory.backoff.fail(err)
			p.wakeAt(memory.backoff.until)
		}
		return nil, err
	}
	rendering, err := p.engine.options.Helm.Render(p.ctx, spec, chart, release.Target{APIs: p.apis, Cluster: p.target})
	if err != nil {
		return nil, err
	}
	if rendering.Err != nil {
		memory.backoff.fail(rendering.Err)
		p.wakeAt(memory.backoff.until)
	}
	memory.rendering, memory.renderedFrom = rendering, spec.Request()
	return rendering, nil
}

// declareRelease claims the rendered objects. While those are unknown it claims the deployed ones.
func (p *pass) declareRelease(record *release.Record, rendering *release.Rendering, answered bool) {
	spec := p.unit.Release
	facts, d := addon.Describe(spec), declaration{owner: spec.Owner(), holds: record.Holds(), known: answered || p.unit.ServedBy != ""}
	if rendering != nil {
		facts = facts.And(rendering.Describe())
	}
	if rendering != nil && rendering.Err == nil {
		d.claims, d.known = object.Refs(rendering.Objects), true
	} else if !record.Uninstalled() {
		d.claims, facts = object.Refs(record.Objects), facts.And(record.Describe())
	}
	d.claims, d.brings = append(d.claims, spec.Ref()), p.broughtByRelease(record, rendering, d.known)
	p.declare(facts, d)
}
