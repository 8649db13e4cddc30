package calico

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	masterRole       = "node-role.kubernetes.io/master"
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
)

// kubeControllers returns the controllers that release the addresses of departed nodes and pods.
func (r renderer) kubeControllers() []KubeObject {
	template := corev1.PodTemplateSpec{
		ObjectMeta: named(KubeControllersName),
		Spec: corev1.PodSpec{
			PriorityClassName: clusterCritical,
			NodeSelector:      r.Spec.ControlPlaneNodeSelector,
			Tolerations:       distinct(r.controlPlaneTolerations(criticalAddons())),
			Containers:        []corev1.Container{r.kubeControllersContainer()},
			Volumes:           []corev1.Volume{configMapVolume(BundleName)},
		},
	}
	template.Annotations = r.certificates.trust().hashes()
	deployment := r.deployment(KubeControllersName, 1, template)
	deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType

	port := r.facts.kubeControllersMetricsPort()
	if port == 0 {
		return r.own(deployment)
	}
	return r.own(deployment, metricsService(KubeControllersName, port))
}

func metricsService(workload string, port int32) *corev1.Service {
	metrics := service(workload+"-metrics", workload, corev1.ServicePort{Name: "metrics-port", Port: port, TargetPort: intstr.FromInt32(port)})
	metrics.Labels, metrics.Annotations = podsOf(workload).MatchLabels, scrape(&port)
	metrics.Spec.ClusterIP = corev1.ClusterIPNone
	return metrics
}

// kubeControllersMetricsPort is 0 until kube-controllers has written its own configuration.
func (f *Facts) kubeControllersMetricsPort() int32 {
	if config := f.kubeControllers.Get("", "default"); config != nil {
		return config.Spec.PrometheusMetricsPort
	}
	return 0
}

func (r renderer) kubeControllersContainer() corev1.Container {
	var env environment
	env.set("KUBE_CONTROLLERS_CONFIG_NAME", "default")
	env.set("DATASTORE_TYPE", "kubernetes")
	env.set("ENABLED_CONTROLLERS", "node,loadbalancer")
	env.set("DISABLE_KUBE_CONTROLLERS_CONFIG_API", "false")
	r.podEndpoint().addTo(&env)
	env.set("CA_CRT_PATH", bundlePath)

	const checker = "/usr/bin/check-status"
	liveness := probe(run(checker, "-l"), 60, 10)
	liveness.InitialDelaySeconds, liveness.FailureThreshold = 10, 6
	return corev1.Container{
		Name:            KubeControllersName,
		Image:           r.image(kubeControllersImage),
		Env:             env,
		SecurityContext: runAs(999, 0),
		VolumeMounts:    r.certificates.bundleMounts(),
		LivenessProbe:   liveness,
		ReadinessProbe:  probe(run(checker, "-r"), 30, 10),
	}
}
