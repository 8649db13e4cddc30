package calico

import (
	"math"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	typhaPort     = 5473
	nodesPerTypha = 200
)

// scaleTypha sets the number of replicas from the number of nodes, unless the user has fixed it.
func (c *computation) scaleTypha() {
	var nodes, linux int32
	for _, node := range c.facts.Nodes {
		virtual := metav1.HasLabel(node.ObjectMeta, azureClusterLabel) && node.Labels["type"] == "virtual-kubelet"
		if node.Spec.Unschedulable || virtual {
			continue
		}
		nodes++
		if node.Labels[corev1.LabelOSStable] == "linux" {
			linux++
		}
	}
	fill(&c.TyphaReplicas, typhaReplicas(nodes))
	// Typha listens on the host, so a node has room for one.
	if linux > 0 && c.TyphaReplicas > linux {
		c.warn(objectPath("Deployment", Namespace+"/"+TyphaName), "runs %d of the %d replicas wanted, one on each schedulable Linux node", linux, c.TyphaReplicas)
		c.TyphaReplicas = linux
	}
}

func typhaReplicas(nodes int32) int32 {
	switch {
	case nodes <= 2:
		return 1
	case nodes <= 4:
		return 2
	}
	return max(3, nodes/nodesPerTypha+2)
}

// typha returns the fan-out cache that stands between the API server and every Felix.
func (r renderer) typha() []KubeObject {
	objects := r.own(
		service(TyphaName, TyphaName, corev1.ServicePort{Name: TyphaName, Port: typhaPort, TargetPort: intstr.FromString(TyphaName)}),
		r.typhaBudget(),
		r.typhaDeployment(),
	)
	if port := r.Spec.TyphaMetricsPort; port != nil {
		const name = TyphaName + "-metrics"
		objects = append(objects, r.own(service(name, TyphaName, corev1.ServicePort{Name: name, Port: *port, TargetPort: intstr.FromInt32(*port)}))...)
	}
	return objects
}

func (r renderer) typhaDeployment() *appsv1.Deployment {
	override := overrideOf(r.Spec.TyphaDeployment).Spec
	grace := ptr.Deref(override.Template.Spec.TerminationGracePeriodSeconds, 300)
	deployment := r.deployment(TyphaName, r.TyphaReplicas, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: union(r.certificates.typhaHashes(), scrape(r.Spec.TyphaMetricsPort))},
		Spec: corev1.PodSpec{
			HostNetwork:                   true,
			PriorityClassName:             clusterCritical,
			TerminationGracePeriodSeconds: &grace,
			Tolerations:                   append(r.typhaTolerations(), r.platformTolerations()...),
			Affinity:                      r.typhaAffinity(),
			TopologySpreadConstraints:     override.Template.Spec.TopologySpreadConstraints,
			Containers:                    []corev1.Container{r.typhaContainer(grace)},
			Volumes:                       []corev1.Volume{configMapVolume(BundleName), secretVolume(typhaPairName)},
		},
	})
	spec := &deployment.Spec
	spec.RevisionHistoryLimit = new(int32(2))
	// An old pod sheds its clients over its whole grace period, and a rollout must be allowed that long.
	spec.ProgressDeadlineSeconds = new(int32(max(600, min(grace, math.MaxInt32/2)*6/5)))
	spec.Strategy = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1)), MaxSurge: new(intstr.FromString("100%"))},
	}
	if override.Strategy != nil && override.Strategy.RollingUpdate != nil {
		spec.Strategy.RollingUpdate = override.Strategy.RollingUpdate
	}
	return deployment
}

func (r renderer) typhaContainer(grace int64) corev1.Container {
	healthPort := r.healthPort() - 1
	var env environment
	env.set("TYPHA_LOGSEVERITYSCREEN", "info")
	env.set("TYPHA_LOGFILEPATH", "none")
	env.set("TYPHA_LOGSEVERITYSYS", "none")
	env.set("TYPHA_CONNECTIONREBALANCINGMODE", "kubernetes")
	env.set("TYPHA_DATASTORETYPE", "kubernetes")
	env.set("TYPHA_HEALTHENABLED", "true")
	env.set("TYPHA_HEALTHPORT", number(&healthPort))
	env.set("TYPHA_K8SNAMESPACE", Namespace)
	env.set("TYPHA_CAFILE", bundlePath)
	env.set("TYPHA_SERVERCERTFILE", "/"+typhaPairName+"/tls.crt")
	env.set("TYPHA_SERVERKEYFILE", "/"+typhaPairName+"/tls.key")
	env.set("TYPHA_SHUTDOWNTIMEOUTSECS", strconv.FormatInt(grace, 10))
	env.setAny("TYPHA_CLIENTCN", r.certificates.node().Profile.CommonName)
	env.setAny("TYPHA_CLIENTURISAN", r.certificates.node().Profile.URI)
	env.setAny("FELIX_INTERFACEPREFIX", pluginOf(r.Spec.CNI.Type).interfacePrefix)
	env.setIf(r.hostLocal(), "USE_POD_CIDR", "true")
	r.hostEndpoint().addTo(&env)
	env.setIf(r.Spec.TyphaMetricsPort != nil, "TYPHA_PROMETHEUSMETRICSENABLED", "true")
	env.setAny("TYPHA_PROMETHEUSMETRICSPORT", number(r.Spec.TyphaMetricsPort))
	return corev1.Container{
		Name:            TyphaName,
		Image:           r.image(typhaImage),
		Env:             env,
		Ports:           []corev1.ContainerPort{{Name: TyphaName, ContainerPort: typhaPort, Protocol: corev1.ProtocolTCP}},
		SecurityContext: unprivileged(),
		VolumeMounts:    append(r.certificates.bundleMounts(), mountReadOnly(typhaPairName, "/"+typhaPairName)),
		LivenessProbe:   probe(httpGet(healthPort, "/liveness"), 60, 10),
		ReadinessProbe:  probe(httpGet(healthPort, "/readiness"), 30, 10),
	}
}

func (r renderer) typhaTolerations() []corev1.Toleration {
	if len(r.Spec.ControlPlaneTolerations) > 0 {
		return slices.Clone(r.Spec.ControlPlaneTolerations)
	}
	return bootstrapTolerations()
}

// bootstrapTolerations let a pod start on a node that has no network yet, but not stay on one that is being drained.
func bootstrapTolerations() []corev1.Toleration {
	tolerations := []corev1.Toleration{criticalAddons()}
	for _, key := range []string{
		masterRole, controlPlaneRole, corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized",
	} {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return tolerations
}

func (r renderer) typhaAffinity() *corev1.Affinity {
	return &corev1.Affinity{
		NodeAffinity: ptr.Deref(r.Spec.TyphaAffinity, operatorv1.TyphaAffinity{}).NodeAffinity,
		PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 1,
			PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey: corev1.LabelTopologyZone,
				LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: appLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{TyphaName}},
				}},
			},
		}}},
	}
}

func (r renderer) typhaBudget() *policyv1.PodDisruptionBudget {
	override := ptr.Deref(r.Spec.TyphaPodDisruptionBudget, operatorv1.PodDisruptionBudgetOverride{})
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: named(TyphaName), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:                   podsOf(TyphaName),
		MinAvailable:               override.Spec.MinAvailable,
		MaxUnavailable:             override.Spec.MaxUnavailable,
		UnhealthyPodEvictionPolicy: override.Spec.UnhealthyPodEvictionPolicy,
	}}
	if budget.Spec.MinAvailable == nil {
		fill(&budget.Spec.MaxUnavailable, new(intstr.FromInt32(1)))
	}
	addMetadata(&budget.ObjectMeta, override.Metadata)
	return budget
}
