package calico

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	appLabel       = "k8s-app"
	componentLabel = "app.kubernetes.io/component"
	managedByLabel = "app.kubernetes.io/managed-by"
	// managedBy keeps tigera-operator's name: it is in every pod template, and marks a pool as the Installation's.
	managedBy = "tigera-operator"

	activeOperatorName = "active-operator"
)

// ManagedByLabels returns the label that the Installation's objects have, whether Keelson or tigera-operator made them.
func ManagedByLabels() map[string]string { return map[string]string{managedByLabel: managedBy} }

// LabelsOf returns those that tell the objects of an Installation, or of a companion, from the others'. Pools have no component.
func LabelsOf(kind string) map[string]string {
	if kind == operatorv1.InstallationKind {
		return ManagedByLabels()
	}
	return union(ManagedByLabels(), map[string]string{componentLabel: kind + "." + operatorv1.GroupName})
}

// KubeObject is a Kubernetes object, typed or not.
type KubeObject interface {
	metav1.Object
	runtime.Object
}

// An Object is something to apply, with its policy.
type Object struct {
	KubeObject
	Policy
}

// Render returns every object of an Installation or a companion, in order of Stage. The caller may change them.
func Render(computed *Computed, facts *Facts, certificates *Certificates) []Object {
	parts := renderer{computed, facts, certificates}.parts()
	objects := transform(parts, func(part KubeObject) Object {
		kind := part.GetObjectKind().GroupVersionKind().GroupKind()
		o := Object{part.DeepCopyObject().(KubeObject), PolicyOf(kind, part.GetNamespace(), part.GetName())}
		if o.Protected {
			o.SetFinalizers([]string{CNIProtector})
		}
		return o
	})
	slices.SortStableFunc(objects, func(a, b Object) int { return cmp.Compare(a.Stage, b.Stage) })
	return objects
}

func (r renderer) parts() []KubeObject {
	if r.companion != "" {
		return r.companionObjects()
	}
	parts := slices.Concat(CRDs(), r.operatorNamespace(), r.pools())
	if r.WaitingForPool {
		return parts
	}
	return slices.Concat(parts, r.namespace(), r.keys(), r.pullSecrets(), r.rbac(), r.dataplane(),
		r.openShiftNetwork(), r.typha(), r.node(), r.kubeControllers(), r.csi(), r.policies())
}

// Unfinished says what is left to do once the objects of Render are applied and healthy, or returns "".
func Unfinished(computed *Computed, facts *Facts, certificates *Certificates) string {
	switch rotation := certificates.unfinishedFor(computed.companion, facts); {
	case computed.WaitingForPool:
		return "waits for an enabled IPPool; create one, or list one in spec.calicoNetwork.ipPools"
	case rotation != "":
		return rotation
	case computed.companion != "":
		return computed.companion.unfinished(facts, certificates)
	case computed.bpf() != facts.runsBPF():
		return "is switching to the dataplane " + string(computed.Spec.CalicoNetwork.LinuxDataplane)
	}
	return ""
}

type renderer struct {
	*Computed
	facts        *Facts
	certificates *Certificates
}

// An owner is an Installation or a companion. Its UID is empty until it is stored.
type owner struct {
	kind, name string
	uid        types.UID
}

func (r renderer) own(objects ...KubeObject) []KubeObject { return r.owner.own(objects...) }

// own gives objects their kind, the common labels and their owner reference.
func (o owner) own(objects ...KubeObject) []KubeObject {
	return transform(objects, func(object KubeObject) KubeObject {
		object.SetLabels(o.withCommonLabels(object.GetName(), object.GetLabels()))
		if o.uid != "" {
			object.SetOwnerReferences([]metav1.OwnerReference{
				*metav1.NewControllerRef(&metav1.ObjectMeta{Name: o.name, UID: o.uid}, operatorv1.SchemeGroupVersion.WithKind(o.kind)),
			})
		}
		return withKind(object)
	})
}

func withKind(object KubeObject) KubeObject {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	must(err)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	return object
}

func (o owner) withCommonLabels(name string, labels map[string]string) map[string]string {
	app := cmp.Or(labels[appLabel], labelValue(name))
	return union(map[string]string{
		appLabel:                     app,
		"app.kubernetes.io/name":     app,
		"app.kubernetes.io/instance": o.name,
		componentLabel:               o.kind + "." + operatorv1.GroupName,
		"app.kubernetes.io/part-of":  "Calico",
		managedByLabel:               managedBy,
	}, labels)
}

var notInLabel = regexp.MustCompile(`[^\w.-]`)

// labelValue makes a name that the user chose fit a label.
func labelValue(name string) string {
	value := strings.TrimLeft(notInLabel.ReplaceAllString(name, "-"), "-_.")
	return strings.TrimRight(value[:min(len(value), 63)], "-_.")
}

// named returns the metadata of an object in Calico's namespace.
func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: Namespace, Name: name} }

// operatorNamespace returns the namespace of the master copies and of the user's inputs.
func (r renderer) operatorNamespace() []KubeObject {
	return []KubeObject{withKind(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.facts.operatorNamespace()}})}
}

func (r renderer) namespace() []KubeObject {
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace, Labels: map[string]string{
		"name":                               Namespace,
		"pod-security.kubernetes.io/enforce": "privileged",
		"pod-security.kubernetes.io/enforce-version": "latest",
	}}}
	switch {
	case r.on(operatorv1.ProviderAKS) && r.Spec.Azure.PolicyMode != operatorv1.PolicyModeManual:
		system.Labels["control-plane"] = "true"
	case r.on(operatorv1.ProviderOpenShift):
		system.Labels["openshift.io/run-level"] = "0"
		system.Annotations = map[string]string{"openshift.io/node-selector": "", "security.openshift.io/scc.podSecurityLabelSync": "false"}
	}
	objects := append(r.own(system), r.activeOperator())
	if r.on(operatorv1.ProviderGKE) {
		// GKE admits pods of critical priority only where a quota mentions them.
		objects = append(objects, r.own(&corev1.ResourceQuota{
			ObjectMeta: named("calico-critical-pods"),
			Spec: corev1.ResourceQuotaSpec{ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{{
				ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{nodeCritical, clusterCritical},
			}}}},
		})...)
	}
	return objects
}

// activeOperator leaves existing data alone: tigera-operator stands aside while that names a
// namespace other than its own, so a user's edit must stay.
func (r renderer) activeOperator() KubeObject {
	record := &corev1.ConfigMap{ObjectMeta: named(activeOperatorName)}
	if r.facts.ConfigMaps.Get(Namespace, activeOperatorName) == nil {
		record.Data = map[string]string{"active-namespace": r.facts.operatorNamespace()}
	}
	return untyped(configMapKind, r.own(record)[0])
}

func (r renderer) pullSecrets() []KubeObject {
	var objects []KubeObject
	for _, ref := range distinct(r.Spec.ImagePullSecrets) {
		if source := r.facts.Secrets.Get(r.facts.operatorNamespace(), ref.Name); source != nil {
			objects = append(objects, r.own(&corev1.Secret{ObjectMeta: named(ref.Name), Type: source.Type, Data: source.Data})...)
		}
	}
	return objects
}
