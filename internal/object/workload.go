package object

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// podSpecPaths says where each built-in workload keeps the spec of its pods.
var podSpecPaths = map[schema.GroupKind][]string{
	Pod:                                  {"spec"},
	Job:                                  {"spec", "template", "spec"},
	DaemonSet:                            {"spec", "template", "spec"},
	Deployment:                           {"spec", "template", "spec"},
	{Group: "apps", Kind: "ReplicaSet"}:  {"spec", "template", "spec"},
	{Group: "apps", Kind: "StatefulSet"}: {"spec", "template", "spec"},
	{Kind: "ReplicationController"}:      {"spec", "template", "spec"},
	{Group: "batch", Kind: "CronJob"}:    {"spec", "jobTemplate", "spec", "template", "spec"},
}

// PodSpecPath returns the path of the pod spec in objects of a kind, or nil if they have none.
func PodSpecPath(kind schema.GroupKind) []string { return podSpecPaths[kind] }

// PodSpec returns the spec of the pods that a built-in workload runs, or nil.
func (o *Object) PodSpec() *corev1.PodSpec {
	var shapes struct {
		Spec struct {
			corev1.PodSpec
			Template    corev1.PodTemplateSpec  `json:"template"`
			JobTemplate batchv1.JobTemplateSpec `json:"jobTemplate"`
		} `json:"spec"`
	}
	path := PodSpecPath(o.Ref().GroupKind())
	switch {
	case path == nil || o.Decode(&shapes) != nil:
		return nil
	case len(path) == 1:
		return &shapes.Spec.PodSpec
	case path[1] == "jobTemplate":
		return &shapes.Spec.JobTemplate.Spec.Template.Spec
	default:
		return &shapes.Spec.Template.Spec
	}
}

// Expires reports whether the object is a Job that the cluster deletes once it has finished.
func (o *Object) Expires() bool {
	var job batchv1.Job
	return o.Ref().GroupKind() == Job && o.Decode(&job) == nil && job.Spec.TTLSecondsAfterFinished != nil
}

// IsWebhookConfiguration reports whether objects of the kind register admission webhooks.
func IsWebhookConfiguration(kind schema.GroupKind) bool {
	return kind.Group == admissionv1.GroupName &&
		(kind.Kind == "ValidatingWebhookConfiguration" || kind.Kind == "MutatingWebhookConfiguration")
}

// ClosedWebhooks returns the admission webhooks of the object that reject requests while they
// cannot be reached. Mutating webhooks are read into the validating type, whose fields they share.
func (o *Object) ClosedWebhooks() []admissionv1.ValidatingWebhook {
	var configuration admissionv1.ValidatingWebhookConfiguration
	if !IsWebhookConfiguration(o.Ref().GroupKind()) || o.Decode(&configuration) != nil {
		return nil
	}
	var closed []admissionv1.ValidatingWebhook
	for _, webhook := range configuration.Webhooks {
		if webhook.FailurePolicy == nil || *webhook.FailurePolicy == admissionv1.Fail {
			closed = append(closed, webhook)
		}
	}
	return closed
}

// Definition is what a CustomResourceDefinition says of its kind, without the schemas.
type Definition struct {
	Kind       schema.GroupKind `json:"kind"`
	Namespaced bool             `json:"namespaced,omitempty"`
	// Served, Listed and Stored are the versions that can be used, that the spec names, and that
	// objects may be stored in.
	Served []string `json:"served,omitempty"`
	Listed []string `json:"-"`
	Stored []string `json:"-"`
}

// Definition reads a CustomResourceDefinition; it reports false for any other object.
func (o *Object) Definition() (Definition, bool) {
	var crd struct {
		Spec struct {
			Group string `json:"group"`
			Scope string `json:"scope"`
			Names struct {
				Kind string `json:"kind"`
			} `json:"names"`
			Versions []struct {
				Name   string `json:"name"`
				Served bool   `json:"served"`
			} `json:"versions"`
		} `json:"spec"`
		Status struct {
			StoredVersions []string `json:"storedVersions"`
		} `json:"status"`
	}
	if o.Ref().GroupKind() != CRD || o.Decode(&crd) != nil {
		return Definition{}, false
	}
	definition := Definition{
		Kind:       schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
		Namespaced: crd.Spec.Scope != "Cluster",
		Stored:     crd.Status.StoredVersions,
	}
	for _, version := range crd.Spec.Versions {
		definition.Listed = append(definition.Listed, version.Name)
		if version.Served {
			definition.Served = append(definition.Served, version.Name)
		}
	}
	return definition, true
}

// Definitions returns the kinds that the objects define.
func Definitions(objects []*Object) []Definition {
	var definitions []Definition
	for _, o := range objects {
		if definition, ok := o.Definition(); ok {
			definitions = append(definitions, definition)
		}
	}
	return definitions
}
