package calico

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// The order of every list in a pod template is that of tigera-operator: any change would restart adopted pods.

const (
	nodeCritical    = "system-node-critical"
	clusterCritical = "system-cluster-critical"
)

// An environment is a container's variables, in order.
type environment []corev1.EnvVar

func (e *environment) set(name, value string) {
	*e = append(*e, corev1.EnvVar{Name: name, Value: value})
}

func (e *environment) setIf(condition bool, name, value string) {
	if condition {
		e.set(name, value)
	}
}

// setAny sets a variable unless its value is empty.
func (e *environment) setAny(name, value string) { e.setIf(value != "", name, value) }

func (e *environment) setField(name, fieldPath string) {
	*e = append(*e, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath}}})
}

// number spells an optional number, which is "" if absent.
func number(n *int32) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(int(*n))
}

func asRoot() *corev1.SecurityContext { return runAs(0, 0) }

// runAs gives root every privilege, and anybody else none.
func runAs(user, group int64) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: &user, RunAsGroup: &group, RunAsNonRoot: new(user != 0),
		Privileged: new(user == 0), AllowPrivilegeEscalation: new(user == 0),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func probe(handler corev1.ProbeHandler, period, timeout int32) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: period, TimeoutSeconds: timeout, SuccessThreshold: 1, FailureThreshold: 3}
}

func httpGet(port int32, path string) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Host: "localhost", Port: intstr.FromInt32(port), Path: path}}
}

func run(command ...string) corev1.ProbeHandler {
	return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}
}

func hostVolume(name, path string, kind corev1.HostPathType) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}}
}

func configMapVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}}
}

func secretVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}}
}

func mount(volume, path string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, MountPath: path}
}

func mountReadOnly(volume, path string) corev1.VolumeMount { return mountFile(volume, "", path) }

func mountFile(volume, key, path string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, SubPath: key, MountPath: path, ReadOnly: true}
}

// mountBothWays lets the host see what the container mounts below path.
func mountBothWays(volume, path string) corev1.VolumeMount {
	return corev1.VolumeMount{Name: volume, MountPath: path, MountPropagation: new(corev1.MountPropagationBidirectional)}
}

func criticalAddons() corev1.Toleration {
	return corev1.Toleration{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}
}

func tolerateAll() []corev1.Toleration {
	return []corev1.Toleration{
		criticalAddons(),
		{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	}
}

// platformTolerations are those that a Deployment needs on this provider.
func (r renderer) platformTolerations() []corev1.Toleration {
	if !r.on(operatorv1.ProviderGKE) {
		return nil
	}
	return []corev1.Toleration{{Key: corev1.LabelArchStable, Operator: corev1.TolerationOpEqual, Value: "arm64", Effect: corev1.TaintEffectNoSchedule}}
}

// realNodes keeps a DaemonSet off the provider's virtual nodes.
func (r renderer) realNodes() *corev1.Affinity {
	label := platformOf(r.Spec.KubernetesProvider).virtualNodes
	if label[0] == "" {
		return nil
	}
	return &corev1.Affinity{NodeAffinity: requireNodes(notLabelled(label[0], label[1]))}
}

func requireNodes(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeAffinity {
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}},
	}}
}

func notLabelled(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{value}}
}

func podsOf(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: name}}
}

// scrape returns the annotations that point Prometheus at a port, if there is one.
func scrape(port *int32) map[string]string {
	if port == nil {
		return nil
	}
	return map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": number(port)}
}

func service(name, workload string, port corev1.ServicePort) *corev1.Service {
	port.Protocol = corev1.ProtocolTCP
	return &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{Selector: podsOf(workload).MatchLabels, Ports: []corev1.ServicePort{port}}}
}

func findContainer(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}
