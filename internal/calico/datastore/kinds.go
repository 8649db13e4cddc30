package datastore

import apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

// A Kind is one of the kinds that Calico stores.
type Kind struct {
	Name       string
	Namespaced bool
	// StatusSubresource is whether the status is written apart from the spec.
	StatusSubresource bool

	spec      schema
	hasStatus bool
}

// Kinds returns those of the group crd.projectcalico.org.
func Kinds() []Kind {
	return []Kind{
		{Name: "BGPConfiguration", spec: bgpConfiguration},
		{Name: "BGPFilter", spec: bgpFilter},
		{Name: "BGPPeer", spec: bgpPeer},
		{Name: "CalicoNodeStatus", spec: nodeStatus, hasStatus: true},
		{Name: "FelixConfiguration", spec: felixConfiguration},
		{Name: "GlobalNetworkPolicy", spec: globalPolicy},
		{Name: "GlobalNetworkSet", spec: networkSet},
		{Name: "HostEndpoint", spec: hostEndpoint},
		{Name: "IPAMConfig", spec: ipamConfig},
		{Name: "IPPool", spec: pool},
		{Name: "IPReservation", spec: reservation},
		{Name: "KubeControllersConfiguration", spec: controllersConfiguration, StatusSubresource: true},
		{Name: "NetworkPolicy", spec: policy, Namespaced: true},
		{Name: "NetworkSet", spec: networkSet, Namespaced: true},
		{Name: "StagedGlobalNetworkPolicy", spec: extend(globalPolicy, staged)},
		{Name: "StagedKubernetesNetworkPolicy", spec: extend(kubernetesPolicy, staged), Namespaced: true},
		{Name: "StagedNetworkPolicy", spec: extend(policy, staged), Namespaced: true},
		{Name: "Tier", spec: tier},
		// Only Calico's programs write these.
		{Name: "BlockAffinity", spec: anyObject},
		{Name: "ClusterInformation", spec: anyObject},
		{Name: "IPAMBlock", spec: anyObject},
		{Name: "IPAMHandle", spec: anyObject},
	}
}

// ClusterNetworkPolicy returns the one kind of policy.networking.k8s.io that Calico reads.
func ClusterNetworkPolicy() Kind {
	return Kind{Name: "ClusterNetworkPolicy", spec: clusterPolicy, StatusSubresource: true}
}

// Schema returns a new copy of the kind's schema.
func (k Kind) Schema() *apiextensionsv1.JSONSchemaProps {
	root := object(fields{"apiVersion kind": text, "metadata": {Type: "object"}, "spec": k.spec})
	if k.hasStatus || k.StatusSubresource {
		root.Properties["status"] = anyObject
	}
	return root.DeepCopy()
}
