package addon

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
)

// NodeOf returns an object's place in the graph, as far as its own fields say. The unit is nil for
// a plain object, and reads are what the front end read.
func NodeOf(o *object.Object, unit *Unit, reads []object.Ref) (graph.Node, error) {
	node := graph.Node{Ref: o.Ref(), Addon: unit != nil, Reads: object.Union(reads)}
	facts := graph.Describe([]*object.Object{o}).OnlyCustomAdmission()
	if unit != nil {
		node.DependsOn, facts = slices.Clone(unit.DependsOn), facts.And(unit.Facts)
		node.Loose = unit.ReadyWithoutHealth && unit.Objects() != nil
	}
	patterns, err := object.ParsePatterns(o.Annotations[keelsonv1.AnnotationDependsOn])
	for _, pattern := range patterns {
		node.DependsOn = append(node.DependsOn, graph.Dependency{On: pattern, Annotated: true})
	}
	if err != nil {
		err = fault.AtField(fault.Stallf("%s: %w", keelsonv1.AnnotationDependsOn, err), "metadata", "annotations", keelsonv1.AnnotationDependsOn)
	}
	_, checksErr := HealthChecks(o)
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

// HealthChecks returns the expressions of an add-on's annotation.
func HealthChecks(o metav1.Object) (*health.Expressions, error) {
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

// Describe returns what a release needs and provides besides what its objects say.
func Describe(spec *release.Spec) graph.Facts {
	facts := graph.Facts{Needs: []graph.Fact{graph.NamespaceFact(spec.Namespace), graph.NamespaceFact(spec.Storage())}}
	if spec.CreateNamespace {
		facts.Provides = []graph.Fact{graph.NamespaceFact(spec.Namespace)}
	}
	return facts
}
