package calico

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// A workload ties a DaemonSet or a Deployment to the fields that adjust it.
type workload struct {
	name, field                string
	override                   *operatorv1.WorkloadOverride
	component                  operatorv1.ComponentName
	containers, initContainers []string
	// extras are the fields that it takes, of those that only some do.
	extras []string
}

// The fields of an override's spec, or of its containers, that only some workloads take.
const (
	dnsPolicyField   = "template.spec.dnsPolicy"
	dnsConfigField   = "template.spec.dnsConfig"
	gracePeriodField = "template.spec.terminationGracePeriodSeconds"
	spreadField      = "template.spec.topologySpreadConstraints"
	priorityField    = "template.spec.priorityClassName"
	strategyField    = "strategy"
	probesField      = "probes"
	portsField       = "ports"
)

func (w workload) takes(field string) bool { return slices.Contains(w.extras, field) }

func (c *Computed) workloads() []workload {
	if c.companion != "" {
		return []workload{c.companion.component().workload(c.companionSpec)}
	}
	spec := &c.Spec
	return []workload{
		{NodeName, "calicoNodeDaemonSet", spec.CalicoNodeDaemonSet, operatorv1.ComponentNameNode, []string{NodeName},
			trueKeys(map[string]bool{flexContainer: c.flexVolume(), bootstrapContainer: true, cniContainer: c.calicoCNI()}),
			[]string{probesField, dnsPolicyField, dnsConfigField}},
		{TyphaName, "typhaDeployment", spec.TyphaDeployment, operatorv1.ComponentNameTypha, []string{TyphaName}, nil,
			[]string{probesField, gracePeriodField, spreadField, strategyField}},
		{KubeControllersName, "calicoKubeControllersDeployment", spec.CalicoKubeControllersDeployment,
			operatorv1.ComponentNameKubeControllers, []string{KubeControllersName}, nil, []string{probesField}},
		{CSIName, "csiNodeDriverDaemonSet", spec.CSINodeDriverDaemonSet, "",
			trueKeys(map[string]bool{csiContainer: c.csiDriver(), registrarContainer: c.csiDriver()}), nil, nil},
	}
}

func overrideOf(override *operatorv1.WorkloadOverride) operatorv1.WorkloadOverride {
	return ptr.Deref(override, operatorv1.WorkloadOverride{})
}

func (r renderer) daemonSet(name string, template corev1.PodTemplateSpec) *appsv1.DaemonSet {
	metadata, minReady := r.complete(name, &template)
	return &appsv1.DaemonSet{ObjectMeta: metadata, Spec: appsv1.DaemonSetSpec{Selector: podsOf(name), MinReadySeconds: minReady, Template: template}}
}

func (r renderer) deployment(name string, replicas int32, template corev1.PodTemplateSpec) *appsv1.Deployment {
	metadata, minReady := r.complete(name, &template)
	return &appsv1.Deployment{
		ObjectMeta: metadata,
		Spec:       appsv1.DeploymentSpec{Selector: podsOf(name), Replicas: &replicas, MinReadySeconds: minReady, Template: template},
	}
}

// complete adds to a template what all workloads have in common, and the user's override.
// It returns the override's settings for the workload itself.
func (r renderer) complete(name string, template *corev1.PodTemplateSpec) (_ metav1.ObjectMeta, minReadySeconds int32) {
	workloads := r.workloads()
	w := workloads[slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })]
	override := overrideOf(w.override)
	pod, podOverride := &template.Spec, override.Spec.Template.Spec

	template.Labels = union(template.Labels, podsOf(name).MatchLabels)
	if pod.HostNetwork {
		template.Labels["operator.tigera.io/host-networked"] = "true"
	}
	addMetadata(&template.ObjectMeta, override.Spec.Template.Metadata)
	template.Labels = r.owner.withCommonLabels(name, template.Labels)

	pod.ServiceAccountName = name
	pod.ImagePullSecrets = distinct(r.Spec.ImagePullSecrets)
	pod.NodeSelector = union(podOverride.NodeSelector, pod.NodeSelector, map[string]string{corev1.LabelOSStable: "linux"})
	pod.Affinity = cmp.Or(podOverride.Affinity, pod.Affinity)
	if podOverride.Tolerations != nil {
		pod.Tolerations = podOverride.Tolerations
	}
	slices.SortFunc(pod.Volumes, func(a, b corev1.Volume) int { return cmp.Compare(a.Name, b.Name) })

	for _, entry := range r.Spec.ComponentResources {
		if entry.ComponentName == w.component && entry.ResourceRequirements != nil {
			pod.Containers[0].Resources = *entry.ResourceRequirements
		}
	}
	suites := transform(r.Spec.TLSCipherSuites, func(s operatorv1.TLSCipherSuite) string { return s.Name })
	for i := range pod.Containers {
		container := &pod.Containers[i]
		(*environment)(&container.Env).setAny("TLS_CIPHER_SUITES", strings.Join(suites, ","))
		slices.SortStableFunc(container.VolumeMounts, func(a, b corev1.VolumeMount) int { return cmp.Compare(a.Name, b.Name) })
		r.completeContainer(container, podOverride.Containers)
	}
	for i := range pod.InitContainers {
		r.completeContainer(&pod.InitContainers[i], podOverride.InitContainers)
	}

	metadata := named(name)
	metadata.Labels = podsOf(name).MatchLabels
	addMetadata(&metadata, override.Metadata)
	return metadata, ptr.Deref(override.Spec.MinReadySeconds, 0)
}

func (r renderer) completeContainer(container *corev1.Container, overrides []operatorv1.ContainerOverride) {
	container.ImagePullPolicy = cmp.Or(r.Spec.ImagePullPolicy, corev1.PullIfNotPresent)
	for _, override := range overrides {
		if currentName(override.Name) == container.Name {
			container.Resources = ptr.Deref(override.Resources, container.Resources)
			overrideProbe(container.LivenessProbe, override.LivenessProbe)
			overrideProbe(container.ReadinessProbe, override.ReadinessProbe)
		}
	}
	extra := r.env[container.Name]
	for _, name := range sortedKeys(extra) {
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name })
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: extra[name]})
	}
}

// currentName follows the one container that was renamed.
func currentName(container string) string {
	if container == "mount-bpffs" {
		return bootstrapContainer
	}
	return container
}

// overrideProbe takes 0 to mean the default, except as a delay.
func overrideProbe(probe *corev1.Probe, override *operatorv1.ProbeOverride) {
	if probe == nil || override == nil {
		return
	}
	probe.PeriodSeconds = cmp.Or(ptr.Deref(override.PeriodSeconds, 0), probe.PeriodSeconds)
	probe.TimeoutSeconds = cmp.Or(ptr.Deref(override.TimeoutSeconds, 0), probe.TimeoutSeconds)
	probe.FailureThreshold = cmp.Or(ptr.Deref(override.FailureThreshold, 0), probe.FailureThreshold)
	probe.InitialDelaySeconds = ptr.Deref(override.InitialDelaySeconds, probe.InitialDelaySeconds)
}

// addMetadata adds the user's labels and annotations below those already there.
func addMetadata(metadata *metav1.ObjectMeta, extra operatorv1.Metadata) {
	permitted := func(m map[string]string) map[string]string {
		m = maps.Clone(m)
		maps.DeleteFunc(m, func(key, _ string) bool { return reservedKey(key) })
		return m
	}
	metadata.Labels = union(permitted(extra.Labels), metadata.Labels)
	metadata.Annotations = union(permitted(extra.Annotations), metadata.Annotations)
}

func reservedKey(key string) bool { return strings.Contains(key, operatorv1.GroupName) }

func daemonSetRolledOut(d *appsv1.DaemonSet) bool {
	s := d.Status
	return s.ObservedGeneration >= d.Generation && s.UpdatedNumberScheduled == s.DesiredNumberScheduled &&
		s.NumberAvailable == s.DesiredNumberScheduled
}

func deploymentRolledOut(d *appsv1.Deployment) bool {
	s, want := d.Status, ptr.Deref(d.Spec.Replicas, 1)
	return s.ObservedGeneration >= d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}
