package calico

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

type openShiftNetworkSpec struct {
	ClusterNetwork []struct {
		CIDR       string `json:"cidr"`
		HostPrefix int32  `json:"hostPrefix,omitempty"`
	} `json:"clusterNetwork,omitempty"`
	ServiceNetwork []string `json:"serviceNetwork,omitempty"`
}

type openShiftNetworkStatus struct {
	openShiftNetworkSpec `json:",inline"`
	NetworkType          string `json:"networkType"`
	ClusterNetworkMTU    int32  `json:"clusterNetworkMTU,omitempty"`
}

type openShiftInfrastructure struct {
	Status struct {
		PlatformStatus struct {
			Type string `json:"type"`
		} `json:"platformStatus"`
	} `json:"status"`
}

// openShiftNetwork tells OpenShift's own operators, which wait for this, that the network is Calico.
// The kind has no status subresource.
func (r renderer) openShiftNetwork() []KubeObject {
	network := r.facts.networks.Get("", "cluster")
	if !r.on(operatorv1.ProviderOpenShift) || network == nil {
		return nil
	}
	return []KubeObject{untyped(networkKind, &struct {
		Metadata metav1.ObjectMeta      `json:"metadata"`
		Status   openShiftNetworkStatus `json:"status"`
	}{metav1.ObjectMeta{Name: "cluster"}, openShiftNetworkStatus{network.Spec, "Calico", ptr.Deref(r.Spec.CalicoNetwork.MTU, 0)}})}
}
