package engine

import (
	"cmp"
	"fmt"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// declare tells the other add-ons what this one is, wants and has. One that goes to another cluster
// shares objects only with those that have the same kubeconfig, and no order but what the user asked for.
func (p *pass) declare(facts graph.Facts, d declaration) {
	annotations := p.object.Annotations
	if p.stored != nil {
		// Commands annotate the stored object, which a manifest does not undo.
		annotations = withDefaults(annotations, p.stored.Annotations, keelsonv1.AnnotationSuspend, keelsonv1.AnnotationAllowDataLoss)
	}
	d.settings = settings{
		suspended:     p.unit.Suspended || annotations[keelsonv1.AnnotationSuspend] == "true",
		allowDataLoss: p.unit.AllowDataLoss || annotations[keelsonv1.AnnotationAllowDataLoss] == "true",
		deleting:      p.deleting(), cohort: p.unit.Cohort,
		resume: "run: keelson resume " + p.ref.Name,
	}
	if annotations[keelsonv1.AnnotationSuspend] != "true" {
		d.resume = cmp.Or(p.unit.Resume, "set suspend: false in "+p.ref.String())
	}
	if set := p.unit.Objects; set != nil && p.stored != nil {
		d.lingers = set.Linger != nil
		d.skipReadiness, d.retry = set.SkipReadiness, fmt.Sprint(p.stored.Generation, p.stored.Annotations[keelsonv1.AnnotationRetry])
	}
	if p.unit.Kubeconfig != nil {
		facts, d.site = graph.Facts{}, object.Digest(p.unit.Kubeconfig)
	}
	node := addon.WithFacts(p.node, p.object, facts)
	node.Stored = p.stored != nil
	p.confine(&node, &d)
	p.engine.locked(func(b *board) {
		b.putNode(node)
		b.record(p.ref, d)
		p.inherited = b.inherited(p.ref)
		if p.runner.changes == p.changes && b.undeclared[p.ref] {
			b.declared(p.ref)
			b.entry(p.ref).declarers.wake()
		}
	})
	p.hasDeclared = true
	if set := p.unit.Objects; set != nil && set.Paused && !p.inherited.suspended {
		p.inherited.suspended, p.inherited.resume = true, d.resume
	}
}

func withDefaults(values, defaults map[string]string, keys ...string) map[string]string {
	chosen := map[string]string{}
	for _, key := range keys {
		chosen[key] = cmp.Or(values[key], defaults[key])
	}
	return chosen
}

// redeclare keeps what the add-on last said of its content.
func (p *pass) redeclare(known bool) {
	var previous declaration
	var node graph.Node
	p.engine.locked(func(b *board) {
		previous = b.entry(p.ref).declaration
		node, _ = b.graph.Node(p.ref)
	})
	previous.known = known
	p.declare(graph.Facts{Needs: node.Needs, Provides: node.Provides}, previous)
}
