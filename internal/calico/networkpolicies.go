package calico

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// The tier and its policies are written where Calico stores them, as the pools are. So they can be
// planned, mended and removed while Calico's API server does not answer.

const (
	policyTier = "calico-system"
	// tierLabel is what Calico's API server puts on a policy, and lists policies by.
	tierLabel = publicGroup + "/tier"

	// The policies' names follow the tier's and a dot.
	defaultDenyName     = "default-deny"
	clusterDNSName      = "cluster-dns"
	nodeLocalDNSName    = "node-local-dns"
	controllerAccess    = "kube-controller-access"
	apiServerPolicyName = "apiserver-access"
)

// policySpec is the spec of Calico's NetworkPolicy and GlobalNetworkPolicy.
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
	Protocol    string     `json:"protocol,omitempty"`
	Source      policyPeer `json:"source,omitzero"`
	Destination policyPeer `json:"destination,omitzero"`
}

type policyPeer struct {
	NamespaceSelector string            `json:"namespaceSelector,omitempty"`
	Selector          string            `json:"selector,omitempty"`
	Nets              []string          `json:"nets,omitempty"`
	Ports             []int32           `json:"ports,omitempty"`
	Services          *serviceReference `json:"services,omitempty"`
}

type tierSpec struct {
	Order float64 `json:"order"`
}

// IsSystemPolicy recognises one of this package's policies that was written through Calico's API server,
// which stores most labels and annotations where no selector finds them.
func IsSystemPolicy(live metav1.Object) bool {
	suffix, ok := strings.CutPrefix(live.GetName(), policyTier+".")
	return ok && live.GetLabels()[tierLabel] == policyTier &&
		slices.Contains([]string{defaultDenyName, clusterDNSName, nodeLocalDNSName, controllerAccess, apiServerPolicyName, goldmaneName, whiskerName}, suffix)
}

// StorageKindOf returns the kind under which Calico stores a policy of its API, and any other kind as it is.
func StorageKindOf(kind schema.GroupKind) schema.GroupKind {
	if kind == (schema.GroupKind{Group: publicGroup, Kind: policyKind.Kind}) {
		return policyKind.GroupKind()
	}
	return kind
}

// HasTier reports whether Calico's tier is wanted. Without an APIServer, users could not see it.
func HasTier(computed *Computed, facts *Facts) bool {
	return !computed.WaitingForPool && facts.Has(APIServer)
}

func (r renderer) managesPolicies() bool {
	return HasTier(r.Computed, r.facts) && (r.Spec.NetworkPolicy == nil || r.Spec.NetworkPolicy.ManagePolicies != operatorv1.Disabled)
}

func tierPolicy(kind schema.GroupVersionKind, namespace, name string, spec policySpec) KubeObject {
	spec.Tier = policyTier
	if spec.Types == nil {
		spec.Types = []string{"Ingress", "Egress"}
	}
	metadata := metav1.ObjectMeta{Namespace: namespace, Name: policyTier + "." + name, Labels: map[string]string{tierLabel: policyTier, managedByLabel: managedBy}}
	return resourceOf[policySpec]{Metadata: metadata, Spec: spec}.object(kind)
}

// policies close Calico's namespace to all but what its pods need.
func (r renderer) policies() []KubeObject {
	if !HasTier(r.Computed, r.facts) {
		return nil
	}
	tier := resourceOf[tierSpec]{
		Metadata: metav1.ObjectMeta{Name: policyTier, Labels: map[string]string{publicGroup + "/system-tier": "true"}}, Spec: tierSpec{Order: 100},
	}.object(tierKind)
	if !r.managesPolicies() {
		return []KubeObject{tier}
	}
	access := policySpec{Order: 1, Selector: selectApp(KubeControllersName), Types: []string{"Egress", "Ingress"}, Egress: slices.Concat(
		r.allowDNS(), []policyRule{allowTo("TCP", policyPeer{Ports: []int32{443, 6443, 12388}})}, allowEndpoints(r.hostEndpoint(), r.podEndpoint()),
	)}
	if port := r.facts.kubeControllersMetricsPort(); port != 0 {
		rule := allowTo("TCP", policyPeer{Ports: []int32{port}})
		rule.Source = policyPeer{NamespaceSelector: "name == 'tigera-prometheus'", Selector: selectApp("tigera-prometheus")}
		access.Ingress = []policyRule{rule}
	}
	return slices.Concat([]KubeObject{tier}, r.dnsPolicies(), r.own(
		tierPolicy(policyKind, Namespace, controllerAccess, access),
		tierPolicy(policyKind, Namespace, defaultDenyName, policySpec{Selector: "k8s-app != '" + apiServerName + "'"}),
	))
}

// companionPolicy stays until the Installation has deleted default-deny, which would otherwise cut the pods off.
func (r renderer) companionPolicy(name string, spec policySpec) []KubeObject {
	deny := r.facts.policies.Get(Namespace, policyTier+"."+defaultDenyName)
	if !r.managesPolicies() && (r.facts.Preview || deny == nil || metav1.GetControllerOfNoCopy(deny) == nil) {
		return nil
	}
	spec.Selector = selectApp(r.companion.Workload())
	return []KubeObject{tierPolicy(policyKind, Namespace, name, spec)}
}

// dnsPolicies let Calico's pods reach the cluster's DNS whatever the user's policies say.
func (r renderer) dnsPolicies() []KubeObject {
	const calicoPods = "projectcalico.org/namespace in {'" + Namespace + "'}"
	namespace, selector := r.dnsPods()
	objects := []KubeObject{tierPolicy(policyKind, namespace, clusterDNSName, policySpec{
		Order: 1, Selector: selector,
		Ingress: []policyRule{{Action: "Allow", Source: policyPeer{NamespaceSelector: "all()", Selector: calicoPods}}, {Action: "Pass"}},
		Egress:  []policyRule{{Action: "Allow"}},
	})}

	// A cache on each node answers at the Service's address, and no pod's label selects it.
	service := r.facts.Services.Get(metav1.NamespaceSystem, "kube-dns")
	if r.on(operatorv1.ProviderRKE2) {
		service = r.facts.Services.Get(metav1.NamespaceSystem, "rke2-coredns-rke2-coredns")
	}
	if service == nil || r.on(operatorv1.ProviderOpenShift) || r.facts.DaemonSets.Get(metav1.NamespaceSystem, nodeLocalDNSName) == nil {
		return objects
	}
	egress := transform(joinPorts(service.Spec.ClusterIPs, []int32{53}), func(address netip.AddrPort) policyRule {
		return allowTo("UDP", policyPeer{Nets: hostNet(address.Addr()), Ports: []int32{53}})
	})
	return append(objects, tierPolicy(globalPolicyKind, "", nodeLocalDNSName, policySpec{Order: 10, Selector: calicoPods, Types: []string{"Egress"}, Egress: egress}))
}

func (r renderer) dnsPods() (namespace, selector string) {
	if r.on(operatorv1.ProviderOpenShift) {
		return "openshift-dns", "dns.operator.openshift.io/daemonset-dns == 'default'"
	}
	return metav1.NamespaceSystem, "k8s-app in { 'kube-dns', 'coredns' }"
}

func (r renderer) allowDNS() []policyRule {
	namespace, selector := r.dnsPods()
	dns := policyPeer{NamespaceSelector: "projectcalico.org/name == '" + namespace + "'", Selector: selector, Ports: []int32{53}}
	if !r.on(operatorv1.ProviderOpenShift) {
		return []policyRule{allowTo("UDP", dns)}
	}
	dns.Ports = []int32{5353}
	return []policyRule{allowTo("UDP", dns), allowTo("TCP", dns)}
}

func allowKubernetes() policyRule {
	return allowTo("TCP", policyPeer{Services: &serviceReference{Namespace: metav1.NamespaceDefault, Name: apiServiceName}})
}

func allowEndpoints(endpoints ...endpoint) []policyRule {
	var rules []policyRule
	for _, api := range endpoints {
		port, err := strconv.ParseUint(api.Port, 10, 16)
		if err != nil || !api.known() {
			continue
		}
		// A policy cannot match a host name, so for one the port alone is opened.
		peer := policyPeer{Ports: []int32{int32(port)}}
		if ip, err := netip.ParseAddr(api.Host); err == nil {
			peer.Nets = hostNet(ip)
		}
		rules = append(rules, allowTo("TCP", peer))
	}
	return rules
}

func hostNet(ip netip.Addr) []string { return []string{netip.PrefixFrom(ip, ip.BitLen()).String()} }

func selectApp(name string) string { return appLabel + " == '" + name + "'" }

func allowTo(protocol string, destination policyPeer) policyRule {
	return policyRule{Action: "Allow", Protocol: protocol, Destination: destination}
}
