package calico

import (
	"net/netip"
	"strconv"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const policyTier = "calico-system"

// policySpec is the spec of Calico's NetworkPolicy.
type policySpec struct {
	Tier     string       `json:"tier"`
	Order    int          `json:"order,omitempty"`
	Selector string       `json:"selector"`
	Types    []string     `json:"types"`
	Ingress  []policyRule `json:"ingress,omitempty"`
	Egress   []policyRule `json:"egress,omitempty"`
}

type policyRule struct {
	Action      string     `json:"action"`
	Protocol    string     `json:"protocol"`
	Source      policyPeer `json:"source"`
	Destination policyPeer `json:"destination"`
}

type policyPeer struct {
	NamespaceSelector string   `json:"namespaceSelector,omitempty"`
	Selector          string   `json:"selector,omitempty"`
	Nets              []string `json:"nets,omitempty"`
	Ports             []int32  `json:"ports,omitempty"`
}

// policies close Calico's namespace to all but what kube-controllers needs. They exist only where
// Calico's API server and its tier do, as on a cluster that tigera-operator set up.
func (r renderer) policies() []KubeObject {
	declined := r.Spec.NetworkPolicy != nil && r.Spec.NetworkPolicy.ManagePolicies == operatorv1.Disabled
	if declined || !r.facts.serves(publicGroup, policyKind.Kind) || r.facts.tiers.Get("", policyTier) == nil {
		return nil
	}
	policy := func(name string, spec policySpec) KubeObject {
		spec.Tier, spec.Types = policyTier, []string{"Ingress", "Egress"}
		return resourceOf[policySpec]{Metadata: named(policyTier + "." + name), Spec: spec}.object(policyKind)
	}
	access := policySpec{Order: 1, Selector: "k8s-app == '" + KubeControllersName + "'", Egress: r.kubeControllersEgress()}
	if port := r.facts.kubeControllersMetricsPort(); port != 0 {
		rule := allowTo("TCP", policyPeer{Ports: []int32{port}})
		rule.Source = policyPeer{NamespaceSelector: "name == 'tigera-prometheus'", Selector: "k8s-app == 'tigera-prometheus'"}
		access.Ingress = []policyRule{rule}
	}
	return r.own(policy("kube-controller-access", access), policy("default-deny", policySpec{Selector: "k8s-app != 'calico-apiserver'"}))
}

func (r renderer) kubeControllersEgress() []policyRule {
	rules := []policyRule{allowTo("UDP", policyPeer{
		NamespaceSelector: "projectcalico.org/name == 'kube-system'", Selector: "k8s-app in { 'kube-dns', 'coredns' }", Ports: []int32{53},
	})}
	if r.on(operatorv1.ProviderOpenShift) {
		dns := policyPeer{
			NamespaceSelector: "projectcalico.org/name == 'openshift-dns'", Selector: "dns.operator.openshift.io/daemonset-dns == 'default'", Ports: []int32{5353},
		}
		rules = []policyRule{allowTo("UDP", dns), allowTo("TCP", dns)}
	}
	rules = append(rules, allowTo("TCP", policyPeer{Ports: []int32{443, 6443, 12388}}))
	for _, api := range []endpoint{r.hostEndpoint(), r.podEndpoint()} {
		port, err := strconv.ParseUint(api.Port, 10, 16)
		if err != nil || !api.known() {
			continue
		}
		// A policy cannot match a host name, so for one the port alone is opened.
		peer := policyPeer{Ports: []int32{int32(port)}}
		if ip, err := netip.ParseAddr(api.Host); err == nil {
			peer.Nets = []string{netip.PrefixFrom(ip, ip.BitLen()).String()}
		}
		rules = append(rules, allowTo("TCP", peer))
	}
	return rules
}

func allowTo(protocol string, destination policyPeer) policyRule {
	return policyRule{Action: "Allow", Protocol: protocol, Destination: destination}
}
