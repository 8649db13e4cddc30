// Package graph puts add-ons and plain objects in one order. It is pure: it knows what each node
// needs and provides, and nothing of the state that they are in.
package graph

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// Reason is why one node comes after another. Where edges would form a cycle, those with the
// later reason give way; the first two never do.
type Reason int

// The reasons for an edge, the strongest first.
const (
	Declared  Reason = iota // the user asked for it
	Contains                // a set is ready when its members are
	Reads                   // an add-on is built from the object
	Namespace               // its objects go in the other's namespace
	Kind                    // its objects are of a kind that the other defines
	Asks                    // its templates ask whether the other's API exists
	Network                 // its pods need the pod network
	Webhook                 // the other's webhook must admit its objects
)

func (r Reason) String() string {
	return [...]string{"depends-on", "member", "input", "namespace", "CRD", "API", "pod network", "webhook"}[r]
}

// Fact is something that one node provides and others need.
type Fact struct {
	Reason Reason
	Name   string
}

// Dependency is an edge that the user declared.
type Dependency struct {
	On object.Pattern
	// ByAPI asks only for what the target's own API calls ready, not for live health.
	ByAPI bool
	// Conditional leaves it to the node to say, by an expression, whether the target is ready.
	Conditional bool
	// Annotated marks one from the depends-on annotation, and not from a field of the API.
	Annotated bool
	// Within, if set, is the only namespace in which it matches namespaced nodes.
	Within string
}

// Node is an add-on, or a plain object that an add-on applies on its own.
type Node struct {
	Ref   object.Ref
	Addon bool
	// Loose marks a set that its API calls ready without its members, so that they may depend on it.
	Loose bool
	// Stored marks an add-on that is in the cluster already. An earlier set may count on it, so what it
	// inherits from its own set gives way to a cycle.
	Stored bool
	// Tenant marks a node that a namespace's tenant may have made.
	Tenant bool
	// Parent is the set that applies the node's object, if any.
	Parent    object.Ref
	DependsOn []Dependency
	Reads     []object.Ref
	Needs     []Fact
	Provides  []Fact
}

// NamespaceFact is the existence of a namespace.
func NamespaceFact(name string) Fact { return Fact{Namespace, name} }

// NetworkFact is the pod network.
func NetworkFact() Fact { return Fact{Reason: Network} }

// WebhookFact is an admission webhook, by name.
func WebhookFact(name string) Fact { return Fact{Webhook, "name:" + name} }

// KindFact is the existence of a kind.
func KindFact(kind schema.GroupKind) Fact { return Fact{Kind, kind.String()} }

// Facts are what a list of objects needs and provides.
type Facts struct{ Needs, Provides []Fact }

// Describe infers the facts of objects that are applied together.
func Describe(objects []*object.Object) Facts {
	var facts Facts
	for _, o := range objects {
		ref := o.Ref()
		facts.Needs = append(facts.Needs, KindFact(ref.GroupKind()))
		facts.Needs = append(facts.Needs, admissionOf(o.GroupVersionKind())...)
		if ref.Namespace != "" {
			facts.Needs = append(facts.Needs, NamespaceFact(ref.Namespace))
		}
		if ref.GroupKind() == object.Namespace {
			facts.Provides = append(facts.Provides, NamespaceFact(ref.Name))
		}
		if pod := o.PodSpec(); pod != nil && !pod.HostNetwork {
			facts.Needs = append(facts.Needs, NetworkFact())
		} else if pod != nil && ref.GroupKind() == object.DaemonSet && installsCNI(pod) {
			facts.Provides = append(facts.Provides, NetworkFact())
		}
		for _, webhook := range o.ClosedWebhooks() {
			facts.Provides = append(facts.Provides, WebhookFact(webhook.Name))
			facts.Provides = append(facts.Provides, admittedBy(webhook)...)
		}
	}
	return facts.Defining(object.Definitions(objects))
}

// Defining adds kinds that the node brings.
func (f Facts) Defining(definitions []object.Definition) Facts {
	var more Facts
	for _, definition := range definitions {
		more.Provides = append(more.Provides, KindFact(definition.Kind), Fact{Asks, definition.Kind.Group})
	}
	return f.And(more)
}

// Asking adds APIs, as "group/version" or "group/version/Kind", that the node's templates ask about.
func (f Facts) Asking(apis []string) Facts {
	var more Facts
	for _, api := range apis {
		group, _, _ := strings.Cut(api, "/")
		more.Needs = append(more.Needs, Fact{Asks, group})
	}
	return f.And(more)
}

// And returns the facts of both, sorted and without repeats.
func (f Facts) And(other Facts) Facts {
	merge := func(a, b []Fact) []Fact {
		all := slices.Concat(a, b)
		slices.SortFunc(all, func(x, y Fact) int {
			if x.Reason != y.Reason {
				return int(x.Reason - y.Reason)
			}
			return strings.Compare(x.Name, y.Name)
		})
		return slices.Clone(slices.Compact(all))
	}
	return Facts{Needs: merge(f.Needs, other.Needs), Provides: merge(f.Provides, other.Provides)}
}

// IsCustom reports whether an API group is one that a CRD or an aggregated server brings.
func IsCustom(group string) bool {
	return strings.Contains(group, ".") && (!strings.HasSuffix(group, ".k8s.io") || strings.Count(group, ".") > 2) &&
		!strings.HasSuffix(group, ".authorization.k8s.io") && !strings.HasSuffix(group, ".apiserver.k8s.io")
}

// OnlyCustomAdmission drops the webhook facts about built-in kinds. A webhook configuration that
// is applied on its own must not hold back the Service and the pods that will answer it.
func (f Facts) OnlyCustomAdmission() Facts {
	f.Provides = slices.DeleteFunc(slices.Clone(f.Provides), func(fact Fact) bool {
		group, _, isRule := strings.Cut(fact.Name, "/")
		return fact.Reason == Webhook && isRule && !IsCustom(group)
	})
	return f
}

// installsCNI looks for the host's CNI configuration: by its usual path, or by Calico's name for a folder that was moved.
func installsCNI(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool {
		return volume.HostPath != nil && (strings.HasSuffix(strings.TrimSuffix(volume.HostPath.Path, "/"), "cni/net.d") || volume.Name == "cni-net-dir")
	})
}

// admissionOf lists the webhook rules that would match a kind.
func admissionOf(kind schema.GroupVersionKind) []Fact {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return []Fact{
		{Webhook, kind.Group + "/" + plural.Resource}, {Webhook, kind.Group + "/*"},
		{Webhook, "*/" + plural.Resource}, {Webhook, "*/*"},
	}
}

// admittedBy lists the rules of a webhook that apply to writes of objects that did not opt in.
func admittedBy(webhook admissionv1.ValidatingWebhook) []Fact {
	if optIn(webhook.ObjectSelector) || optIn(webhook.NamespaceSelector) {
		return nil
	}
	var facts []Fact
	for _, rule := range webhook.Rules {
		if !slices.ContainsFunc(rule.Operations, func(operation admissionv1.OperationType) bool {
			return operation == admissionv1.OperationAll || operation == admissionv1.Create || operation == admissionv1.Update
		}) {
			continue
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				facts = append(facts, Fact{Webhook, group + "/" + strings.TrimSuffix(resource, "/*")})
			}
		}
	}
	return facts
}

func optIn(selector *metav1.LabelSelector) bool {
	return selector != nil && (len(selector.MatchLabels) > 0 ||
		slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
			return e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpExists
		}))
}
