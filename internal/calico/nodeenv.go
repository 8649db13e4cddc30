package calico

import (
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

func (r renderer) nodeEnv() environment {
	var env environment
	env.set("DATASTORE_TYPE", "kubernetes")
	env.set("WAIT_FOR_DATASTORE", "true")
	env.set("CLUSTER_TYPE", r.clusterType())
	env.set("CALICO_DISABLE_FILE_LOGGING", "false")
	env.set("FELIX_DEFAULTENDPOINTTOHOSTACTION", "ACCEPT")
	env.set("FELIX_HEALTHENABLED", "true")
	env.set("FELIX_HEALTHPORT", number(new(r.healthPort())))
	env.setField("NODENAME", "spec.nodeName")
	env.setField("NAMESPACE", "metadata.namespace")
	env.set("FELIX_TYPHAK8SNAMESPACE", Namespace)
	env.set("FELIX_TYPHAK8SSERVICENAME", TyphaName)
	env.set("FELIX_TYPHACAFILE", bundlePath)
	env.set("FELIX_TYPHACERTFILE", "/"+nodePairName+"/tls.crt")
	env.set("FELIX_TYPHAKEYFILE", "/"+nodePairName+"/tls.key")
	env.set("NO_DEFAULT_POOLS", "true")
	if r.facts.goldmaneAlias() != nil {
		env.set("FELIX_FLOWLOGSGOLDMANESERVER", goldmaneAddress(goldmaneHost))
		env.set("FELIX_FLOWLOGSFLUSHINTERVAL", "15")
	}
	env.setAny("FELIX_TYPHACN", r.certificates.typha().Profile.CommonName)
	env.setAny("FELIX_TYPHAURISAN", r.certificates.typha().Profile.URI)
	r.addRoutingEnv(&env)
	r.addAddressEnv(&env)
	env.setIf(r.Spec.NodeMetricsPort != nil, "FELIX_PROMETHEUSMETRICSENABLED", "true")
	env.setAny("FELIX_PROMETHEUSMETRICSPORT", number(r.Spec.NodeMetricsPort))
	r.addForeignCNIEnv(&env)
	r.hostEndpoint().addTo(&env)
	env.setIf(len(r.facts.input(bgpLayoutName)) > 0, "CALICO_EARLY_NETWORKING", bgpLayoutPath)
	env.setIf(ptr.Deref(r.Spec.CalicoNetwork.LinuxPolicySetupTimeoutSeconds, 0) > 0, "FELIX_ENDPOINTSTATUSPATHPREFIX", "/var/run/calico")
	return env
}

func (r renderer) clusterType() string {
	words := "k8s,operator"
	if provider := platformOf(r.Spec.KubernetesProvider).clusterType; provider != "" {
		words += "," + provider
	}
	if r.bgp() {
		words += ",bgp"
	}
	return words
}

func (r renderer) addRoutingEnv(env *environment) {
	mtu := number(r.Spec.CalicoNetwork.MTU)
	env.set("CALICO_MANAGE_CNI", strconv.FormatBool(r.calicoCNI()))
	env.setIf(r.Spec.CNI.Type == operatorv1.PluginAmazonVPC, "FELIX_BPFEXTTOSERVICECONNMARK", "0x80")
	env.setAny("FELIX_VXLANMTU", mtu)
	env.setAny("FELIX_WIREGUARDMTU", mtu)
	env.setIf(r.hostLocal(), "USE_POD_CIDR", "true")
	switch {
	case r.bgp():
		env.set("CALICO_NETWORKING_BACKEND", "bird")
		env.setAny("FELIX_IPINIPMTU", mtu)
	case r.calicoCNI() && !r.hostLocal():
		env.set("CALICO_NETWORKING_BACKEND", "vxlan")
	default:
		env.set("CALICO_NETWORKING_BACKEND", "none")
	}
}

func (r renderer) addAddressEnv(env *environment) {
	network := r.Spec.CalicoNetwork
	detect := func(variable string, detection *operatorv1.NodeAddressAutodetection) bool {
		methods := autodetectionMethods(detection)
		if methods == nil {
			env.set(variable, "none")
			return false
		}
		env.set(variable, "autodetect")
		env.set(variable+"_AUTODETECTION_METHOD", methods[0])
		return true
	}
	v4 := detect("IP", network.NodeAddressAutodetectionV4)
	v6 := detect("IP6", network.NodeAddressAutodetectionV6)
	env.set("FELIX_IPV6SUPPORT", strconv.FormatBool(v6))
	if v6 {
		// A router's ID is otherwise its IPv4 address.
		env.setIf(r.bgp() && !v4, "CALICO_ROUTER_ID", "hash")
		env.setAny("FELIX_VXLANMTUV6", number(network.MTU))
		env.setAny("FELIX_WIREGUARDMTUV6", number(network.MTU))
	}
}

// autodetectionMethods returns each method that is set, as calico-node spells it.
func autodetectionMethods(d *operatorv1.NodeAddressAutodetection) []string {
	if d == nil {
		return nil
	}
	return trueKeys(map[string]bool{
		"first-found":                        ptr.Deref(d.FirstFound, false),
		"kubernetes-internal-ip":             d.Kubernetes != "",
		"interface=" + d.Interface:           d.Interface != "",
		"skip-interface=" + d.SkipInterface:  d.SkipInterface != "",
		"can-reach=" + d.CanReach:            d.CanReach != "",
		"cidr=" + strings.Join(d.CIDRS, ","): len(d.CIDRS) > 0,
	})
}

// addForeignCNIEnv makes Felix share the host with the provider's own plugin.
func (r renderer) addForeignCNIEnv(env *environment) {
	if r.calicoCNI() {
		return
	}
	cni := r.Spec.CNI.Type
	env.setIf(cni != operatorv1.PluginGKE && r.on(pluginOf(cni).provider), "FELIX_WIREGUARDHOSTENCRYPTIONENABLED", "true")
	env.set("FELIX_INTERFACEPREFIX", pluginOf(cni).interfacePrefix)
	env.setIf(cni != operatorv1.PluginAzureVNET, "FELIX_IPTABLESMANGLEALLOWACTION", "Return")
	env.setIf(cni == operatorv1.PluginGKE, "FELIX_IPTABLESFILTERALLOWACTION", "Return")
	env.set("FELIX_ROUTESOURCE", "WorkloadIPs")
}
