package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/substitute"
)

// problems collects errors, each at its field, which is written as "spec.waves.0.name".
type problems []error

func (p *problems) check(field string, err error) {
	if err != nil {
		*p = append(*p, fault.AtField(fault.Stallf("%s: %w", field, err), strings.Split(field, ".")...))
	}
}

func (p *problems) require(ok bool, field, message string) {
	if !ok {
		p.check(field, errors.New(message))
	}
}

func (p *problems) checkName(field, name string) {
	p.require(len(validation.IsDNS1123Label(name)) == 0, field, "must be at most 63 lower-case letters, digits and hyphens")
}

func (p *problems) checkSelector(field string, selector *metav1.LabelSelector) {
	_, err := metav1.LabelSelectorAsSelector(selector)
	p.check(field+".selector", err)
}

func (p *problems) checkVariables(field string, variables map[string]string) {
	p.check(field, substitute.Variables{Values: variables}.Check())
}

// Validate returns what is wrong with a Rollout beyond its schema.
func Validate(rollout *keelsonv1.Rollout) error {
	var p problems
	spec := rollout.Spec
	p.checkName("metadata.name", rollout.Name)
	p.checkSource(spec.Clusters)
	p.require(spec.Timeout == nil || spec.Timeout.Duration > 0, "spec.timeout", "must be more than 0s")
	p.checkVariables("spec.template.variables", spec.Template.Variables)
	p.checkVariables("spec.template.variablesFromLabels", spec.Template.VariablesFromLabels)
	for i, override := range spec.Template.Overrides {
		field := fmt.Sprint("spec.template.overrides.", i)
		p.checkSelector(field, override.Selector)
		p.checkVariables(field+".variables", override.Variables)
	}
	for i, wave := range spec.Waves {
		field := fmt.Sprint("spec.waves.", i)
		p.checkName(field+".name", wave.Name)
		p.checkSelector(field, wave.Selector)
		p.require(!slices.ContainsFunc(spec.Waves[:i], func(w keelsonv1.Wave) bool { return w.Name == wave.Name }), field+".name", "an earlier wave has this name")
		p.require(wave.Name != lastWave || takesAll(wave), field+".name", "is reserved for a wave that takes every remaining cluster")
		p.require(i == 0 || !takesAll(spec.Waves[i-1]), field, "would be empty: the previous wave has no selector, clusters or size, so it takes every remaining cluster")
		p.require(wave.Soak == nil || wave.Soak.Duration >= 0, field+".soak", "must not be negative")
	}
	return errors.Join(p...)
}

func (p *problems) checkSource(source keelsonv1.ClusterSource) {
	given := slices.DeleteFunc([]bool{len(source.Contexts) > 0, source.Secrets != nil, source.Placement != nil}, func(is bool) bool { return !is })
	p.require(len(given) == 1, "spec.clusters", "set exactly one of contexts, secrets and placement")
	p.checkSelector("spec.clusters", source.Selector)
	for i, named := range source.Contexts {
		twice := slices.ContainsFunc(source.Contexts[:i], func(c keelsonv1.ClusterContext) bool { return c.Name == named.Name })
		p.require(!twice, fmt.Sprint("spec.clusters.contexts.", i), "is listed twice")
	}
	if source.Placement != nil {
		p.require(len(validation.IsValidLabelValue(source.Placement.Name)) == 0, "spec.clusters.placement.name", "is not the name of a Placement")
	}
}
