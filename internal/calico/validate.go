package calico

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// checkSupport refuses what Keelson cannot install, and warns of what it passes over.
func (c *computation) checkSupport() {
	spec, network := &c.Spec, c.Spec.CalicoNetwork
	if spec.Variant == operatorv1.CalicoEnterprise || spec.Variant == operatorv1.TigeraSecureEnterprise {
		why := "Keelson does not install Calico Enterprise; use tigera-operator for it"
		if slices.ContainsFunc(enterpriseKinds, func(kind string) bool { return c.facts.serves(operatorv1.GroupName, kind) }) {
			why += ", whose enterprise CRDs this cluster already has"
		}
		c.refuse(field.Invalid(specPath("variant"), spec.Variant, why))
	}
	const windows = "Keelson does not run Calico on Windows nodes"
	c.forbid(network.LinuxDataplane == operatorv1.LinuxDataplaneVPP, specPath("calicoNetwork.linuxDataplane"),
		"Keelson does not run the VPP dataplane; use Iptables, Nftables or BPF")
	c.forbid(network.WindowsDataplane == operatorv1.WindowsDataplaneHNS, specPath("calicoNetwork.windowsDataplane"), windows)
	c.forbid(spec.WindowsNodes != nil, specPath("windowsNodes"), windows)
	c.forbid(spec.CertificateManagement != nil, specPath("certificateManagement"),
		"Keelson does not request certificates by CSR; remove this, and supply the Secrets node-certs and typha-certs if you need your own CA")
	c.forbid(spec.NonPrivileged == string(operatorv1.Enabled), specPath("nonPrivileged"), "Calico no longer has this mode")
	c.forbid(spec.FIPSMode == operatorv1.Enabled, specPath("fipsMode"), "Calico no longer has this mode")

	c.warnUnused(map[string]bool{
		"proxy":                            spec.Proxy != nil,
		"serviceCIDRs":                     len(spec.ServiceCIDRs) > 0,
		"calicoNodeWindowsDaemonSet":       spec.CalicoNodeWindowsDaemonSet != nil,
		"calicoWindowsUpgradeDaemonSet":    spec.CalicoWindowsUpgradeDaemonSet != nil,
		"cni.installMode":                  spec.CNI.InstallMode == operatorv1.CNIInstallModeCalicoOnly,
		"calicoNetwork.multiInterfaceMode": network.MultiInterfaceMode == operatorv1.MultiInterfaceModeMultus,
	})
}

// checkEnums repeats the CRD's rules, which a folder has not yet been through.
func (c *computation) checkEnums() {
	spec, network := &c.Spec, c.Spec.CalicoNetwork
	in := specPath("calicoNetwork").Child
	c.refuse(slices.Concat(
		oneOf(specPath("variant"), spec.Variant, "Calico", "CalicoEnterprise", "TigeraSecureEnterprise"),
		oneOf(specPath("kubernetesProvider"), spec.KubernetesProvider, "EKS", "GKE", "AKS", "OpenShift", "DockerEnterprise", "RKE2", "TKG", "Kind"),
		oneOf(specPath("imagePullPolicy"), spec.ImagePullPolicy, "Always", "IfNotPresent", "Never"),
		oneOf(specPath("nodeUpdateStrategy.type"), spec.NodeUpdateStrategy.Type, "RollingUpdate"),
		toggle(specPath("fipsMode"), spec.FIPSMode),
		oneOf(specPath("cni.type"), spec.CNI.Type, "Calico", "GKE", "AmazonVPC", "AzureVNET"),
		oneOf(specPath("cni.installMode"), spec.CNI.InstallMode, "All", "CalicoOnly"),
		oneOf(specPath("azure.policyMode"), ptr.Deref(spec.Azure, operatorv1.Azure{}).PolicyMode, "Default", "Manual"),
		toggle(specPath("networkPolicy.managePolicies"), ptr.Deref(spec.NetworkPolicy, operatorv1.NetworkPolicySpec{}).ManagePolicies),
		oneOf(in("linuxDataplane"), network.LinuxDataplane, "Iptables", "Nftables", "BPF", "VPP"),
		oneOf(in("windowsDataplane"), network.WindowsDataplane, "Disabled", "HNS"),
		oneOf(in("clusterRoutingMode"), network.ClusterRoutingMode, "BIRD", "Felix"),
		oneOf(in("linuxPodInterfaceType"), network.LinuxPodInterfaceType, "Veth", "Netkit"),
		oneOf(in("multiInterfaceMode"), network.MultiInterfaceMode, "None", "Multus"),
		toggle(in("bgp"), network.BGP),
		toggle(in("hostPorts"), network.HostPorts),
		toggle(in("containerIPForwarding"), network.ContainerIPForwarding),
		toggle(in("bpfNetworkBootstrap"), network.BPFNetworkBootstrap),
		toggle(in("kubeProxyManagement"), network.KubeProxyManagement),
	)...)
	for i, sysctl := range network.Sysctl {
		c.refuse(required(in("sysctl").Index(i).Child("key"), sysctl.Key,
			"net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time")...)
	}
	suites := transform(append(tls.CipherSuites(), tls.InsecureCipherSuites()...), func(s *tls.CipherSuite) string { return s.Name })
	for i, suite := range spec.TLSCipherSuites {
		c.refuse(required(specPath("tlsCipherSuites").Index(i).Child("name"), suite.Name, suites...)...)
	}
}

// checkPlugins makes sure that provider, CNI plugin, IPAM plugin and their settings go together.
func (c *computation) checkPlugins() {
	spec, network := &c.Spec, c.Spec.CalicoNetwork
	plugin := pluginOf(spec.CNI.Type)
	if !slices.Contains(plugin.ipam, spec.CNI.IPAM.Type) {
		c.refuse(field.Invalid(specPath("cni.ipam.type"), spec.CNI.IPAM.Type, fmt.Sprintf("must be one of %v with cni.type %s", plugin.ipam, spec.CNI.Type)))
	}
	if plugin.provider != "" && !c.on(operatorv1.ProviderNone) && !c.on(plugin.provider) {
		c.refuse(field.Invalid(specPath("cni.type"), spec.CNI.Type,
			fmt.Sprintf("needs kubernetesProvider %s or none, not %s", plugin.provider, spec.KubernetesProvider)))
	}
	c.forbid(spec.Azure != nil && !c.on(operatorv1.ProviderAKS), specPath("azure"), "needs kubernetesProvider AKS")
	if c.calicoCNI() {
		c.checkCNILogging(spec.Logging.CNI)
		return
	}
	for _, name := range trueKeys(map[string]bool{
		"calicoNetwork.hostPorts":             network.HostPorts == operatorv1.Enabled,
		"calicoNetwork.multiInterfaceMode":    network.MultiInterfaceMode != "",
		"calicoNetwork.containerIPForwarding": network.ContainerIPForwarding != "",
		"calicoNetwork.linuxPodInterfaceType": network.LinuxPodInterfaceType != "",
		"calicoNetwork.bgp":                   c.bgp() && len(network.IPPools) > 0,
		"logging.cni":                         spec.Logging != nil && spec.Logging.CNI != nil,
	}) {
		c.refuse(field.Forbidden(specPath(name), "needs cni.type Calico, not "+string(spec.CNI.Type)))
	}
	if len(network.Sysctl) > 0 {
		c.warn(specPath("calicoNetwork.sysctl"), "has no effect unless cni.type is Calico")
	}
}

func (c *computation) checkCNILogging(log *operatorv1.CNILogging) {
	in := specPath("logging.cni").Child
	c.refuse(oneOf(in("logSeverity"), log.LogSeverity, "Error", "Warning", "Info", "Debug")...)
	c.refuse(atLeast(in("logFileMaxCount"), log.LogFileMaxCount, 1)...)
	c.refuse(atLeast(in("logFileMaxAgeDays"), log.LogFileMaxAgeDays, 1)...)
	if size := log.LogFileMaxSize; size.Sign() <= 0 || size.Format != resource.BinarySI {
		c.refuse(field.Invalid(in("logFileMaxSize"), size.String(), "must be positive and in binary units, such as 100Mi"))
	}
}

func (c *computation) checkNetwork() {
	network, in := c.Spec.CalicoNetwork, specPath("calicoNetwork").Child
	c.refuse(atLeast(in("mtu"), network.MTU, 0)...)
	c.refuse(atLeast(in("linuxPolicySetupTimeoutSeconds"), network.LinuxPolicySetupTimeoutSeconds, 0)...)
	c.checkAutodetection(in("nodeAddressAutodetectionV4"), network.NodeAddressAutodetectionV4)
	c.checkAutodetection(in("nodeAddressAutodetectionV6"), network.NodeAddressAutodetectionV6)
}

func (c *computation) checkAutodetection(path *field.Path, detection *operatorv1.NodeAddressAutodetection) {
	if detection == nil {
		return
	}
	if methods := autodetectionMethods(detection); len(methods) > 1 {
		c.refuse(field.Invalid(path, methods, "set at most one method"))
	}
	c.refuse(oneOf(path.Child("kubernetes"), detection.Kubernetes, operatorv1.NodeInternalIP)...)
	for i, cidr := range detection.CIDRS {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			c.refuse(field.Invalid(path.Child("cidrs").Index(i), cidr, "must be a CIDR, such as 10.0.0.0/24"))
		}
	}
}

// checkHosts covers the paths and ports that Calico uses on each node.
func (c *computation) checkHosts() {
	spec := &c.Spec
	absolute := func(name, value string, orNone bool) {
		if !path.IsAbs(value) && (!orNone || value != noPath) {
			c.refuse(field.Invalid(specPath(name), value, "must be an absolute path"))
		}
	}
	absolute("flexVolumePath", spec.FlexVolumePath, true)
	absolute("kubeletVolumePluginPath", spec.KubeletVolumePluginPath, true)
	absolute("cni.binDir", spec.CNI.BinDir, false)
	absolute("cni.confDir", spec.CNI.ConfDir, false)
	if path.IsAbs(spec.FlexVolumePath) && !strings.HasSuffix(spec.FlexVolumePath, "/") {
		c.warn(specPath("flexVolumePath"), "lacks a final slash, so the driver goes to %s", spec.FlexVolumePath+flexDriverDir)
	}

	port := func(name string, value *int32) {
		if value != nil {
			c.refuseEach(specPath(name), *value, validation.IsValidPortNum(int(*value)))
		}
	}
	port("nodeMetricsPort", spec.NodeMetricsPort)
	port("typhaMetricsPort", spec.TyphaMetricsPort)
	c.forbid(spec.TyphaMetricsPort != nil && ptr.Equal(spec.TyphaMetricsPort, spec.NodeMetricsPort), specPath("typhaMetricsPort"),
		"must differ from nodeMetricsPort, since both listen on the host")
}

// checkInputs covers the other objects that an Installation relies on or collides with.
func (c *computation) checkInputs() {
	f := c.facts
	for _, name := range []string{NodeName, "canal"} {
		c.forbid(f.DaemonSets.Get(metav1.NamespaceSystem, name) != nil, objectPath("DaemonSet", metav1.NamespaceSystem+"/"+name),
			"Calico was installed from a manifest, and Keelson cannot migrate it; let tigera-operator migrate it first")
	}
	c.forbid(f.serves(publicGroup, poolKind.Kind) && !f.serves(storageGroup, poolKind.Kind), objectPath("CustomResourceDefinition", "ippools."+publicGroup),
		"this cluster stores Calico's objects in "+publicGroup+"/v3, and Keelson supports only "+storageGroup)

	for i, secret := range c.Spec.ImagePullSecrets {
		path := specPath("imagePullSecrets").Index(i).Child("name")
		c.refuseEach(path, secret.Name, validation.IsDNS1123Subdomain(secret.Name))
		if f.Secrets.Get(f.operatorNamespace(), secret.Name) == nil {
			c.missing(path, fmt.Sprintf("the Secret %s/%s", f.operatorNamespace(), secret.Name))
		}
	}
	if layout := f.ConfigMaps.Get(f.operatorNamespace(), bgpLayoutName); layout != nil && layout.Data[bgpLayoutKey] == "" {
		c.refuse(field.Required(objectPath("ConfigMap", f.operatorNamespace()+"/"+bgpLayoutName).Child("data", bgpLayoutKey), "add it, or delete the ConfigMap"))
	}
	if c.on(operatorv1.ProviderOpenShift) {
		if f.networks.Get("", "cluster") == nil {
			c.missing(specPath("kubernetesProvider"), `OpenShift's Network "cluster"`)
		}
		if infra := f.infrastructures.Get("", "cluster"); infra != nil && infra.Status.PlatformStatus.Type == "AWS" {
			c.warn(objectPath("Infrastructure", "cluster"), "Keelson does not change AWS security groups; allow BGP, IP-in-IP and Typha's port %d between nodes", typhaPort)
		}
	}
}

// missing refuses a field that needs an absent object. Offline, the cluster may yet have it.
func (c *computation) missing(path *field.Path, object string) {
	if c.facts.Offline {
		c.warn(path, "needs %s, which must be in the cluster", object)
	} else {
		c.refuse(field.Required(path, "needs "+object+", which does not exist"))
	}
}

func (c *computation) forbid(condition bool, path *field.Path, why string) {
	if condition {
		c.refuse(field.Forbidden(path, why))
	}
}

func (c *computation) refuseEach(path *field.Path, value any, messages []string) {
	for _, message := range messages {
		c.refuse(field.Invalid(path, value, message))
	}
}

func required[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

// oneOf is required for a field that may be empty.
func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if value == "" {
		return nil
	}
	return required(path, value, allowed...)
}

func toggle(path *field.Path, value operatorv1.Toggle) field.ErrorList {
	return oneOf(path, value, operatorv1.Enabled, operatorv1.Disabled)
}

func atLeast[T int32 | int64](path *field.Path, value *T, least T) field.ErrorList {
	if value == nil || *value >= least {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *value, fmt.Sprintf("must be at least %d", least))}
}
