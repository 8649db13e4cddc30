package engine

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
)

// NodeOf returns an object's place in the graph, as far as its own fields say. The unit is nil for
// a plain object, and reads are what the front end read.
func NodeOf(o *object.Object, unit *Unit, reads []object.Ref) (graph.Node, error) {
	node := graph.Node{Ref: o.Ref(), Addon: unit != nil, Reads: object.Union(reads)}
	facts := graph.Describe([]*object.Object{o}).OnlyCustomAdmission()
	if unit != nil {
		node.DependsOn, facts = slices.Clone(unit.DependsOn), facts.And(unit.Facts)
		node.Loose = unit.ReleasedOnDeploy && unit.Objects != nil
	}
	patterns, err := object.ParsePatterns(o.Annotations[keelsonv1.AnnotationDependsOn])
	for _, pattern := range patterns {
		node.DependsOn = append(node.DependsOn, graph.Dependency{On: pattern, Annotated: true})
	}
	if err != nil {
		err = fault.AtField(fault.Stallf("%s: %w", keelsonv1.AnnotationDependsOn, err), "metadata", "annotations", keelsonv1.AnnotationDependsOn)
	}
	_, checksErr := healthChecks(o)
	return WithFacts(node, o, facts), cmp.Or(err, checksErr)
}

// WithFacts adds to a node what its content needs and provides. The object's network annotation
// overrules what was inferred.
func WithFacts(node graph.Node, o *object.Object, more graph.Facts) graph.Node {
	facts := graph.Facts{Needs: node.Needs, Provides: node.Provides}.And(more)
	switch o.Annotations[keelsonv1.AnnotationNetwork] {
	case "true":
		facts = facts.And(graph.Facts{Provides: []graph.Fact{graph.NetworkFact()}})
	case "false":
		facts.Provides = slices.DeleteFunc(facts.Provides, func(fact graph.Fact) bool { return fact == graph.NetworkFact() })
	}
	node.Needs, node.Provides = facts.Needs, facts.Provides
	return node
}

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
	node := WithFacts(p.node, p.object, facts)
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

// healthChecks returns the expressions of an add-on's annotation.
func healthChecks(o metav1.Object) (*health.Expressions, error) {
	text := o.GetAnnotations()[health.AnnotationChecks]
	if text == "" {
		return nil, nil
	}
	checks, err := health.CompileAnnotation(text)
	if err != nil {
		err = fault.AtField(fault.Stallf("%s: %w", health.AnnotationChecks, err), "metadata", "annotations", health.AnnotationChecks)
	}
	return checks, err
}
