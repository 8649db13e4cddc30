package calico

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// choosePlatform settles the provider and the CNI plugin. The user's word wins, then the earlier
// choice, and only then the cluster: a signal that comes or goes must not rebuild a running network.
func (c *computation) choosePlatform(overlay *operatorv1.InstallationSpec) {
	detected := detectProvider(c.facts)
	if stated := cmp.Or(overlay.KubernetesProvider, c.Spec.KubernetesProvider); stated != "" && detected != "" && stated != detected {
		c.warn(specPath("kubernetesProvider"), "using %s, though the cluster looks like %s", stated, detected)
	}
	var plugin operatorv1.CNIPluginType
	if c.facts.DaemonSets.Get(metav1.NamespaceSystem, "aws-node") != nil {
		plugin = operatorv1.PluginAmazonVPC
	}
	// Where the overlay speaks, the earlier value is the overlay's and says nothing of the base.
	if c.previous != nil && overlay.KubernetesProvider == "" {
		detected = c.previous.KubernetesProvider
	}
	if c.previous != nil && c.previous.CNI != nil && (overlay.CNI == nil || overlay.CNI.Type == "") {
		plugin = c.previous.CNI.Type
	}
	fill(&c.Spec.KubernetesProvider, detected)
	fill(&c.Spec.CNI, &operatorv1.CNISpec{})
	fill(&c.Spec.CNI.Type, plugin)
}

// detectProvider returns the first provider whose signal is there. AKS has none.
func detectProvider(f *Facts) operatorv1.Provider {
	anyNode := func(matches func(*corev1.Node) bool) bool {
		for _, node := range f.Nodes {
			if matches(node) {
				return true
			}
		}
		return false
	}
	configMap := func(name string) bool { return f.ConfigMaps.Get(metav1.NamespaceSystem, name) != nil }
	dns := f.Services.Get(metav1.NamespaceSystem, "kube-dns")

	switch {
	case f.servesGroup("networking.gke.io") && anyNode(func(n *corev1.Node) bool { return hasLabelPrefix(n, "cloud.google.com/gke-") }):
		return operatorv1.ProviderGKE
	case f.servesGroup("core.tanzu.vmware.com"):
		return operatorv1.ProviderTKG
	case f.serves(openShiftGroup, "ClusterVersion"):
		return operatorv1.ProviderOpenShift
	case anyNode(func(n *corev1.Node) bool {
		return metav1.HasLabel(n.ObjectMeta, masterRole) && hasLabelPrefix(n, "com.docker.ucp")
	}):
		return operatorv1.ProviderDockerEE
	case configMap("aws-auth"), configMap("eks-certificates-controller"),
		dns != nil && metav1.HasLabel(dns.ObjectMeta, "eks.amazonaws.com/component"):
		return operatorv1.ProviderEKS
	case configMap("rke2"), f.Services.Get(metav1.NamespaceSystem, "rke2-coredns-rke2-coredns") != nil:
		return operatorv1.ProviderRKE2
	case anyNode(func(n *corev1.Node) bool { return strings.HasPrefix(n.Spec.ProviderID, "kind://") }):
		return operatorv1.ProviderKind
	}
	return operatorv1.ProviderNone
}

func hasLabelPrefix(node *corev1.Node, prefix string) bool {
	for key := range node.Labels {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// A platform is how a provider differs from plain Kubernetes. Empty fields do not differ.
type platform struct {
	cni                      operatorv1.CNIPluginType
	binDir, confDir, flexDir string
	// clusterType is Calico's word for the provider.
	clusterType string
	// virtualNodes is the label, and its value, of nodes that cannot run a DaemonSet's pods.
	virtualNodes [2]string
	detectV4     *operatorv1.NodeAddressAutodetection
}

func platformOf(provider operatorv1.Provider) platform {
	switch provider {
	case operatorv1.ProviderEKS:
		return platform{
			cni: operatorv1.PluginAmazonVPC, clusterType: "ecs",
			virtualNodes: [2]string{"eks.amazonaws.com/compute-type", "fargate"},
			detectV4:     &operatorv1.NodeAddressAutodetection{CanReach: "8.8.8.8"},
		}
	case operatorv1.ProviderGKE:
		return platform{cni: operatorv1.PluginGKE, clusterType: "gke", binDir: "/home/kubernetes/bin", flexDir: "/home/kubernetes/flexvolume/"}
	case operatorv1.ProviderAKS:
		return platform{
			cni: operatorv1.PluginAzureVNET, clusterType: "aks", flexDir: "/etc/kubernetes/volumeplugins/",
			virtualNodes: [2]string{"type", "virtual-kubelet"},
		}
	case operatorv1.ProviderOpenShift:
		return platform{
			clusterType: "openshift", binDir: "/var/lib/cni/bin", confDir: "/var/run/multus/cni/net.d",
			flexDir: "/etc/kubernetes/kubelet-plugins/volume/exec/",
		}
	case operatorv1.ProviderRKE2:
		return platform{flexDir: "/var/lib/kubelet/volumeplugins/"}
	case operatorv1.ProviderDockerEE:
		return platform{detectV4: &operatorv1.NodeAddressAutodetection{SkipInterface: "^br-.*"}}
	}
	return platform{}
}
