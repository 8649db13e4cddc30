package calico

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	// noPath, as a volume plugin path, switches that plugin off.
	noPath                      = "None"
	defaultControlPlaneReplicas = 2
	azureClusterLabel           = "kubernetes.azure.com/cluster"
)

// fill sets an empty field to the first of values that is not empty.
func fill[T comparable](target *T, values ...T) { *target = cmp.Or(*target, cmp.Or(values...)) }

// fillDefaults supplies every default that follows from the spec alone.
func fillDefaults(spec *operatorv1.InstallationSpec) {
	platform := platformOf(spec.KubernetesProvider)
	fill(&spec.Variant, operatorv1.Calico)
	fill(&spec.ControlPlaneReplicas, new(int32(defaultControlPlaneReplicas)))
	fill(&spec.FlexVolumePath, platform.flexDir, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec/")
	fill(&spec.KubeletVolumePluginPath, "/var/lib/kubelet")

	strategy := &spec.NodeUpdateStrategy
	fill(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	fill(&strategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	fill(&strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))

	fillCNIDefaults(spec.CNI, platform)
	fill(&spec.CalicoNetwork, &operatorv1.CalicoNetworkSpec{})
	fill(&spec.CalicoNetwork.LinuxDataplane, operatorv1.LinuxDataplaneIptables)
	fill(&spec.CalicoNetwork.WindowsDataplane, operatorv1.WindowsDataplaneDisabled)
	if spec.CNI.Type == operatorv1.PluginCalico {
		fillCalicoCNIDefaults(spec)
	}
	fill(&spec.CalicoNetwork.BGP, operatorv1.Disabled)

	if spec.KubernetesProvider == operatorv1.ProviderAKS {
		fill(&spec.Azure, &operatorv1.Azure{})
		fill(&spec.Azure.PolicyMode, operatorv1.PolicyModeDefault)
		fill(&spec.TyphaAffinity, &operatorv1.TyphaAffinity{NodeAffinity: requireNodes(
			notLabelled("type", "virtual-node"),
			corev1.NodeSelectorRequirement{Key: azureClusterLabel, Operator: corev1.NodeSelectorOpExists},
		)})
	}
}

func fillCNIDefaults(cni *operatorv1.CNISpec, platform platform) {
	fill(&cni.Type, platform.cni, operatorv1.PluginCalico)
	fill(&cni.BinDir, platform.binDir, "/opt/cni/bin")
	fill(&cni.ConfDir, platform.confDir, "/etc/cni/net.d")
	fill(&cni.InstallMode, operatorv1.CNIInstallModeAll)
	fill(&cni.IPAM, &operatorv1.IPAMSpec{})
	fill(&cni.IPAM.Type, pluginOf(cni.Type).ipam[0])
}

func fillCalicoCNIDefaults(spec *operatorv1.InstallationSpec) {
	network := spec.CalicoNetwork
	fill(&network.HostPorts, operatorv1.Enabled)
	fill(&network.MultiInterfaceMode, operatorv1.MultiInterfaceModeNone)
	if spec.KubernetesProvider != operatorv1.ProviderEKS {
		fill(&network.BGP, operatorv1.Enabled)
	}
	if network.LinuxDataplane == operatorv1.LinuxDataplaneIptables {
		fill(&network.LinuxPolicySetupTimeoutSeconds, new(int32(0)))
	}
	fill(&spec.Logging, &operatorv1.Logging{})
	fill(&spec.Logging.CNI, &operatorv1.CNILogging{})
	log := spec.Logging.CNI
	fill(&log.LogSeverity, operatorv1.LogLevelInfo)
	fill(&log.LogFileMaxSize, new(resource.MustParse("100Mi")))
	fill(&log.LogFileMaxAgeDays, new(int32(30)))
	fill(&log.LogFileMaxCount, new(int32(10)))
}

// chooseAutodetection gives nodes an address in each family that has an enabled pool. The address
// stays when that pool is disabled, because the pods already in it still need routes.
func (c *computation) chooseAutodetection() {
	var before operatorv1.CalicoNetworkSpec
	if c.previous != nil && c.previous.CalicoNetwork != nil {
		before = *c.previous.CalicoNetwork
	}
	needed := func(v6 bool, had *operatorv1.NodeAddressAutodetection) bool {
		return c.assigns(v6) || had != nil && slices.ContainsFunc(c.activePools, func(p operatorv1.IPPool) bool { return isV6(p) == v6 })
	}
	network := c.Spec.CalicoNetwork
	if c.bpf() || needed(false, before.NodeAddressAutodetectionV4) {
		fill(&network.NodeAddressAutodetectionV4,
			platformOf(c.Spec.KubernetesProvider).detectV4, &operatorv1.NodeAddressAutodetection{FirstFound: new(true)})
	}
	if needed(true, before.NodeAddressAutodetectionV6) {
		fill(&network.NodeAddressAutodetectionV6, &operatorv1.NodeAddressAutodetection{FirstFound: new(true)})
	}
}

// A plugin is what Calico needs to know of a CNI plugin.
type plugin struct {
	// ipam lists the IPAM plugins that go with it, the default first.
	ipam []operatorv1.IPAMPluginType
	// provider is the only one that has it.
	provider operatorv1.Provider
	// interfacePrefix starts the name of each pod's interface on the host.
	interfacePrefix string
}

func pluginOf(cni operatorv1.CNIPluginType) plugin {
	type ipam = []operatorv1.IPAMPluginType
	switch cni {
	case operatorv1.PluginAmazonVPC:
		return plugin{ipam{operatorv1.IPAMPluginAmazonVPC}, operatorv1.ProviderEKS, "eni"}
	case operatorv1.PluginAzureVNET:
		return plugin{ipam{operatorv1.IPAMPluginAzureVNET}, operatorv1.ProviderAKS, "azv"}
	case operatorv1.PluginGKE:
		return plugin{ipam{operatorv1.IPAMPluginHostLocal}, operatorv1.ProviderGKE, "gke"}
	}
	return plugin{ipam: ipam{operatorv1.IPAMPluginCalico, operatorv1.IPAMPluginHostLocal}}
}
