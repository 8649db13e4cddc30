package calico

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-dev/keelson/internal/format"
)

const (
	// InheritedAnnotation on the calico-node DaemonSet holds the settings kept from tigera-operator.
	InheritedAnnotation = "keelson.dev/inherited"
	inheritedVersion    = 1
)

var inheritedRecord = format.Record{
	Name: "annotation " + InheritedAnnotation + " of DaemonSet " + Namespace + "/" + NodeName, Version: inheritedVersion,
	Repair: "remove it to have it rebuilt from the pod template",
}

// inherited is what tigera-operator put in calico-node's pods that no Installation states: it came from
// that operator's own pod. Dropping it would restart every node.
type inherited struct {
	Version   int                  `json:"version"`
	Endpoint  endpoint             `json:"endpoint,omitzero"`
	DNSPolicy corev1.DNSPolicy     `json:"dnsPolicy,omitempty"`
	DNSConfig *corev1.PodDNSConfig `json:"dnsConfig,omitempty"`
}

// inherit reads the live pod template once, at adoption. From then on the record is read instead,
// so that a later edit of the template is drift and not a setting.
func (c *computation) inherit() {
	c.inherited.Version = inheritedVersion
	live := c.facts.DaemonSets.Get(Namespace, NodeName)
	if live == nil {
		return
	}
	if text, ok := live.Annotations[InheritedAnnotation]; ok {
		if err := inheritedRecord.Decode([]byte(text), &c.inherited); err != nil {
			c.refuse(field.InternalError(objectPath("DaemonSet", Namespace+"/"+NodeName), err))
		}
		return
	}
	pod := live.Spec.Template.Spec.DeepCopy()
	if c.facts.ConfigMaps.Get(c.facts.operatorNamespace(), endpointConfigName) == nil {
		c.inherited.Endpoint = endpoint{nodeVariable(pod, hostVariable), nodeVariable(pod, portVariable)}
	}
	if overrideOf(c.Spec.CalicoNodeDaemonSet).Spec.Template.Spec.DNSPolicy == "" {
		c.inherited.DNSPolicy = pod.DNSPolicy
	}
	if overrideOf(c.Spec.CalicoNodeDaemonSet).Spec.Template.Spec.DNSConfig == nil {
		c.inherited.DNSConfig = pod.DNSConfig
	}
}

// nodeVariable returns the value of a variable of the calico-node container, or "".
func nodeVariable(pod *corev1.PodSpec, name string) string {
	if node := findContainer(pod.Containers, NodeName); node != nil {
		if i := slices.IndexFunc(node.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return node.Env[i].Value
		}
	}
	return ""
}
