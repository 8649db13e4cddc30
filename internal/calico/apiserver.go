package calico

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	apiServerName     = "calico-apiserver"
	apiServerPairName = "calico-apiserver-certs"
	apiServerService  = "calico-api"
	apiServerPort     = 5443
	publicAPIService  = "v3." + publicGroup
	// passthroughName lets everybody past Kubernetes' check of v3 policies, since Calico's server checks them by tier.
	passthroughName = "calico-tiered-policy-passthrough"
)

func apiServerComponent() component {
	return component{
		workload: func(spec CompanionSpec) workload {
			return workload{
				name: apiServerName, field: "apiServerDeployment", override: spec.APIServerDeployment,
				containers: []string{apiServerName}, extras: []string{probesField, portsField, priorityField, spreadField},
			}
		},
		images: []string{apiServerImage}, pair: apiServerPairName, service: apiServerService,
		check: (*computation).checkAPIServer, render: renderer.apiServer,
	}
}

// PublicKinds are those that Calico's API server serves.
func PublicKinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, kind := range StorageKinds() {
		if kind.Group == storageGroup && !strings.HasPrefix(kind.Kind, "IPAM") {
			kinds = append(kinds, schema.GroupKind{Group: publicGroup, Kind: kind.Kind})
		}
	}
	return append(kinds, schema.GroupKind{Group: publicGroup, Kind: "IPAMConfiguration"}, schema.GroupKind{Group: publicGroup, Kind: "Profile"})
}

func (c *computation) checkAPIServer(metadata metav1.ObjectMeta) {
	spec := c.companionSpec
	c.refuse(oneOf(specPath("logging.apiServer.logSeverity"), spec.Logging.APIServer.LogSeverity, "Fatal", "Error", "Warn", "Info", "Debug", "Trace")...)
	c.warnUnused(map[string]bool{"logging.queryServer": spec.Logging.QueryServer != nil, "calicoWebhooksDeployment": spec.CalicoWebhooksDeployment != nil})

	// These providers' control planes have no route to Calico's pod addresses.
	c.hostNetwork = c.calicoCNI() && (c.on(operatorv1.ProviderEKS) || c.on(operatorv1.ProviderTKG))
	if text, ok := metadata.Annotations[operatorv1.HostNetworkAnnotation]; ok {
		c.refuse(required(field.NewPath("metadata", "annotations").Key(operatorv1.HostNetworkAnnotation), text, "true", "false")...)
		c.hostNetwork = text == "true"
	}
}

func (r renderer) apiServer() []KubeObject {
	pods := &metav1.LabelSelector{MatchLabels: map[string]string{"apiserver": "true"}}
	container, port := r.apiServerContainer()
	api := service(apiServerService, apiServerName, corev1.ServicePort{Name: "apiserver", Port: 443, TargetPort: intstr.FromInt32(port)})
	api.Spec.Selector = pods.MatchLabels
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: named(apiServerName),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: pods, MaxUnavailable: new(intstr.FromInt32(1))},
	}
	return slices.Concat([]KubeObject{api, budget, r.apiServerDeployment(pods, container)}, r.apiServerRights(), r.registration(), r.apiServerPolicy(port))
}

func (r renderer) apiServerDeployment(pods *metav1.LabelSelector, container corev1.Container) *appsv1.Deployment {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Labels: pods.MatchLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container}, Tolerations: r.controlPlaneTolerations()},
	}
	replicas, strategy := *r.Spec.ControlPlaneReplicas, appsv1.RollingUpdateDeploymentStrategyType
	if replicas > 1 {
		template.Spec.Affinity = spreadAPIServers()
	}
	if r.hostNetwork {
		// A new pod could not listen beside the old one.
		strategy = appsv1.RecreateDeploymentStrategyType
		template.Spec.HostNetwork, template.Spec.DNSPolicy, template.Spec.Tolerations = true, corev1.DNSClusterFirstWithHostNet, bootstrapTolerations()
	}
	deployment := r.companionDeployment(replicas, strategy, template)
	deployment.Spec.Selector, deployment.Labels = pods, union(deployment.Labels, pods.MatchLabels)
	return deployment
}

func spreadAPIServers() *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: transform([]string{corev1.LabelHostname, corev1.LabelTopologyZone}, func(key string) corev1.WeightedPodAffinityTerm {
			return corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey: key, LabelSelector: podsOf(apiServerName), Namespaces: []string{Namespace, "tigera-system", apiServerName},
			}}
		}),
	}}
}

// apiServerContainer also returns the port that it listens on, which the first port of an override replaces.
func (r renderer) apiServerContainer() (_ corev1.Container, port int32) {
	var ports []corev1.ContainerPort
	for _, override := range overrideOf(r.companionSpec.APIServerDeployment).Spec.Template.Spec.Containers {
		if override.Name == apiServerName {
			ports = transform(override.Ports, func(p operatorv1.ContainerPort) corev1.ContainerPort {
				return corev1.ContainerPort{Name: p.Name, ContainerPort: p.ContainerPort, Protocol: corev1.ProtocolTCP}
			})
		}
	}
	port = apiServerPort
	if len(ports) > 0 {
		port = ports[0].ContainerPort
	}
	args := []string{
		"--secure-port=" + strconv.Itoa(int(port)),
		"--tls-private-key-file=/" + apiServerPairName + "/tls.key",
		"--tls-cert-file=/" + apiServerPairName + "/tls.crt",
	}
	if minor := r.facts.KubernetesMinor; minor > 0 && minor < 30 {
		args = append(args, "--enable-validating-admission-policy=false")
	}

	var env environment
	env.set("DATASTORE_TYPE", "kubernetes")
	if r.hostNetwork {
		r.hostEndpoint().addTo(&env)
	} else {
		r.podEndpoint().addTo(&env)
	}
	env.set("LOG_LEVEL", strings.ToLower(cmp.Or(r.companionSpec.Logging.APIServer.LogSeverity, "Info")))
	env.setAny("MULTI_INTERFACE_MODE", strings.ToLower(string(r.Spec.CalicoNetwork.MultiInterfaceMode)))
	ready := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Port: intstr.FromInt32(port), Path: "/readyz"}}
	return corev1.Container{
		Name: apiServerName, Image: r.image(apiServerImage), Args: args, Env: env, Ports: ports,
		SecurityContext: unprivileged(),
		VolumeMounts:    []corev1.VolumeMount{mountReadOnly(apiServerPairName, "/"+apiServerPairName)},
		ReadinessProbe:  probe(ready, 60, 5),
	}, port
}

// apiServiceSpec is the spec of an APIService.
type apiServiceSpec struct {
	Group                string           `json:"group"`
	Version              string           `json:"version"`
	GroupPriorityMinimum int32            `json:"groupPriorityMinimum"`
	VersionPriority      int32            `json:"versionPriority"`
	Service              serviceReference `json:"service"`
	CABundle             []byte           `json:"caBundle"`
}

type serviceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int32  `json:"port,omitempty"`
}

// mayRegister keeps the APIService back until a pod can answer. While one does not, no namespace can be deleted.
func (f *Facts) mayRegister() bool {
	server := f.Deployments.Get(Namespace, apiServerName)
	return f.Preview || f.apiServices.Get("", publicAPIService) != nil || (server != nil && server.Status.ReadyReplicas > 0)
}

// registration hands projectcalico.org/v3 to Calico's server.
func (r renderer) registration() []KubeObject {
	if !r.facts.mayRegister() {
		return nil
	}
	api := resourceOf[apiServiceSpec]{Metadata: metav1.ObjectMeta{Name: publicAPIService}, Spec: apiServiceSpec{
		Group: publicGroup, Version: "v3", GroupPriorityMinimum: 1500, VersionPriority: 200,
		Service:  serviceReference{Namespace, apiServerService, 443},
		CABundle: r.certificates.apiServerAnchors(),
	}}
	return append(grant(passthroughName, rbacv1.GroupKind, "system:authenticated",
		allow(manage+" patch deletecollection", publicGroup, "networkpolicies globalnetworkpolicies")), api.object(apiServiceKind))
}

func (r renderer) apiServerRights() []KubeObject {
	const admission = "admissionregistration.k8s.io"
	datastore := []rbacv1.PolicyRule{
		allow(read, coreGroup, "nodes namespaces pods serviceaccounts"),
		allow(read, "networking.k8s.io", "networkpolicies"),
		allow(read, "policy.networking.k8s.io", "clusternetworkpolicies adminnetworkpolicies baselineadminnetworkpolicies"),
		allow(read, admission, "validatingadmissionpolicies validatingadmissionpolicybindings"),
		allow(manage+" patch", calicoGroups, policyResources+` stagedkubernetesnetworkpolicies globalnetworksets tiers
			bgpconfigurations bgpfilters bgppeers caliconodestatuses clusterinformations felixconfigurations kubecontrollersconfigurations
			blockaffinities ipamblocks ipamconfigs ippools ipreservations`),
	}
	if r.on(operatorv1.ProviderOpenShift) {
		datastore = append(datastore, useSecurityContext("privileged"), allow(read, openShiftGroup, "infrastructures"))
	}
	const authAccess, webhookReader = "calico-extension-apiserver-auth-access", "calico-webhook-reader"
	// The garbage collector may delete a policy only if it can get its tier.
	return append(grant("calico-tier-getter", rbacv1.UserKind, "system:kube-controller-manager", allow("get", publicGroup, "tiers")),
		clusterRole("calico-crds", datastore...),
		clusterBinding(apiServerName+"-access-calico-crds", "calico-crds", apiServerName),
		clusterRole(authAccess,
			allow("list watch", coreGroup, "configmaps", "extension-apiserver-authentication"),
			allow(read, rbacv1.GroupName, "clusterroles clusterrolebindings roles rolebindings")),
		clusterBinding(authAccess, authAccess, apiServerName),
		clusterRole(webhookReader, allow(read, admission, "mutatingwebhookconfigurations validatingwebhookconfigurations")),
		clusterBinding(apiServerName+"-webhook-reader", webhookReader, apiServerName),
		clusterBinding(apiServerName+"-delegate-auth", "system:auth-delegator", apiServerName),
		&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: apiServerName + "-auth-reader"},
			RoleRef:    roleRef("Role", "extension-apiserver-authentication-reader"), Subjects: subjects(apiServerName),
		},
	)
}

// grant returns a ClusterRole, bound to a user or a group.
func grant(name, kind, subject string, rule rbacv1.PolicyRule) []KubeObject {
	binding := clusterBinding(name, name)
	binding.Subjects = []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: kind, Name: subject}}
	return []KubeObject{clusterRole(name, rule), binding}
}

func (r renderer) apiServerPolicy(port int32) []KubeObject {
	ingress := transform([]string{"0.0.0.0/0", "::/0"}, func(everywhere string) policyRule {
		rule := allowTo("TCP", policyPeer{Ports: distinct([]int32{443, port, 8080, 10443})})
		rule.Source.Nets = []string{everywhere}
		return rule
	})
	egress := slices.Concat(r.allowDNS(), []policyRule{allowKubernetes()}, allowEndpoints(r.hostEndpoint(), r.podEndpoint()), []policyRule{{Action: "Pass"}})
	return r.companionPolicy(apiServerPolicyName, policySpec{Order: 1, Ingress: ingress, Egress: egress})
}
