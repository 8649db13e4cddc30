package calico

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	goldmaneName       = "goldmane"
	goldmanePairName   = "goldmane-key-pair"
	goldmaneBundleName = "goldmane-ca-bundle"
	goldmaneHost       = goldmaneName + "." + Namespace + ".svc"
	goldmanePort       = 7443
)

func goldmaneComponent() component {
	return component{
		workload: func(spec CompanionSpec) workload {
			return workload{
				name: goldmaneName, field: "goldmaneDeployment", override: spec.GoldmaneDeployment,
				containers: []string{goldmaneName}, extras: []string{probesField, priorityField, spreadField, gracePeriodField, strategyField},
			}
		},
		images: []string{goldmaneImage}, pair: goldmanePairName, service: goldmaneName,
		bundle: goldmaneBundleName, trusts: []string{goldmanePairName, nodePairName, whiskerPairName},
		check: (*computation).checkGoldmane, render: renderer.goldmane,
	}
}

func (c *computation) checkGoldmane(metav1.ObjectMeta) {
	if port, path := c.companionSpec.MetricsPort, specPath("metricsPort"); port != 0 {
		c.refuseEach(path, port, validation.IsValidPortNum(int(port)))
		c.forbid(port == goldmanePort || port == 8080, path, "Goldmane takes flow logs on 7443, and answers its probes on 8080")
	}
	for _, connection := range c.facts.connections.sorted() {
		c.refuse(field.Forbidden(objectPath(connectionKind.Kind, connection.Name), "Keelson does not send flow logs to a management cluster; use tigera-operator for that"))
	}
}

func (r renderer) goldmane() []KubeObject {
	objects := []KubeObject{
		&corev1.ConfigMap{ObjectMeta: named(goldmaneName), Data: map[string]string{"config.json": `{"emitFlows":false}`}},
		&rbacv1.Role{ObjectMeta: named(goldmaneName), Rules: []rbacv1.PolicyRule{allow(read+" create update patch", coreGroup, "configmaps")}},
		&rbacv1.RoleBinding{ObjectMeta: named(goldmaneName), RoleRef: roleRef("Role", goldmaneName), Subjects: subjects(goldmaneName)},
		service(goldmaneName, goldmaneName, corev1.ServicePort{Port: goldmanePort, TargetPort: intstr.FromInt32(goldmanePort)}),
		r.goldmaneDeployment(),
	}
	ingress := []policyRule{allowTo("TCP", policyPeer{Ports: []int32{goldmanePort}})}
	if port := r.companionSpec.MetricsPort; port != 0 {
		objects, ingress = append(objects, metricsService(goldmaneName, port)), append(ingress, allowTo("TCP", policyPeer{Ports: []int32{port}}))
	}
	return append(objects, r.companionPolicy(goldmaneName, policySpec{Order: 1, Ingress: ingress, Egress: append(r.allowDNS(), allowKubernetes())})...)
}

func (r renderer) goldmaneDeployment() *appsv1.Deployment {
	var env environment
	env.set("LOG_LEVEL", "INFO")
	env.set("PORT", strconv.Itoa(goldmanePort))
	env.set("SERVER_CERT_PATH", "/"+goldmanePairName+"/tls.crt")
	env.set("SERVER_KEY_PATH", "/"+goldmanePairName+"/tls.key")
	env.set("CA_CERT_PATH", bundlePath)
	env.set("PUSH_URL", "https://guardian."+Namespace+".svc."+r.certificates.domain+":443/api/v1/flows/bulk")
	env.set("FILE_CONFIG_PATH", "/config/config.json")
	env.set("HEALTH_ENABLED", "true")
	env.setIf(r.companionSpec.MetricsPort != 0, "PROMETHEUS_PORT", number(&r.companionSpec.MetricsPort))

	config := configMapVolume(goldmaneName)
	config.Name = "config"
	deployment := r.companionDeployment(1, appsv1.RecreateDeploymentStrategyType, corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Tolerations: r.controlPlaneTolerations(criticalAddons()),
		Volumes:     []corev1.Volume{config, configMapVolume(goldmaneBundleName)},
		Containers: []corev1.Container{{
			Name: goldmaneName, Image: r.image(goldmaneImage), Env: env,
			SecurityContext: unprivileged(),
			VolumeMounts: []corev1.VolumeMount{
				mountReadOnly(config.Name, "/config"), mountReadOnly(goldmaneBundleName, bundleDir), mountReadOnly(goldmanePairName, "/"+goldmanePairName),
			},
			LivenessProbe:  probe(run("/health", "-live"), 60, 5),
			ReadinessProbe: probe(run("/health", "-ready"), 30, 5),
		}},
	}})
	deployment.Annotations = union(deployment.Annotations, r.certificates.pairOf(Goldmane).hashes())
	return deployment
}

// goldmaneAlias lets Felix, which has no cluster DNS, find Goldmane. calico-node never waits for the
// Service: without one it keeps the address that it has, or goes without flow logs.
func (f *Facts) goldmaneAlias() []corev1.HostAlias {
	goldmane := f.companion(Goldmane)
	if goldmane == nil {
		return nil
	}
	var address string
	if service := f.Services.Get(Namespace, goldmaneName); service != nil && service.Spec.ClusterIP != corev1.ClusterIPNone {
		address = service.Spec.ClusterIP
	}
	if node := f.DaemonSets.Get(Namespace, NodeName); node != nil {
		for _, alias := range node.Spec.Template.Spec.HostAliases {
			if slices.Contains(alias.Hostnames, goldmaneHost) {
				address = cmp.Or(address, alias.IP)
			}
		}
	}
	switch {
	case address != "":
	case goldmane.UID == "":
		// The preview of a Goldmane that is not stored yet must show the change, and pass a dry run.
		address = "0.0.0.0"
	default:
		return nil
	}
	return []corev1.HostAlias{{IP: address, Hostnames: []string{goldmaneHost}}}
}

func goldmaneAddress(host string) string { return host + ":" + strconv.Itoa(goldmanePort) }
