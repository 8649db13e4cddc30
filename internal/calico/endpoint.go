package calico

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	endpointConfigName = "kubernetes-services-endpoint"
	apiServiceName     = "kubernetes"
	hostVariable       = "KUBERNETES_SERVICE_HOST"
	portVariable       = "KUBERNETES_SERVICE_PORT"
)

// An endpoint is an address of the API server. It counts only if both parts are set.
type endpoint struct {
	Host string `json:"host"`
	Port string `json:"port"`
}

func (e endpoint) known() bool { return e.Host != "" && e.Port != "" }

func (e endpoint) addTo(env *environment) {
	env.setIf(e.known(), hostVariable, e.Host)
	env.setIf(e.known(), portVariable, e.Port)
}

// hostEndpoint is how pods on the host network reach the API server without its Service.
func (r renderer) hostEndpoint() endpoint {
	if config := r.facts.ConfigMaps.Get(r.facts.operatorNamespace(), endpointConfigName); config != nil {
		return endpoint{config.Data[hostVariable], config.Data[portVariable]}
	}
	return r.inherited.Endpoint
}

func (r renderer) podEndpoint() endpoint {
	data := r.facts.input(endpointConfigName)
	return endpoint{data[hostVariable+"_POD_NETWORK"], data[portVariable+"_POD_NETWORK"]}
}

// apiServiceAddresses returns the addresses of the API server's Service.
func (f *Facts) apiServiceAddresses() []netip.AddrPort {
	service := f.Services.Get(metav1.NamespaceDefault, apiServiceName)
	if service == nil {
		return nil
	}
	return joinPorts(service.Spec.ClusterIPs, transform(service.Spec.Ports, func(p corev1.ServicePort) int32 { return p.Port }))
}

// apiServerAddresses returns the addresses behind that Service.
func (f *Facts) apiServerAddresses() []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, slice := range f.EndpointSlices.sorted() {
		ports := transform(slice.Ports, func(p discoveryv1.EndpointPort) int32 { return ptr.Deref(p.Port, 0) })
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, joinPorts(endpoint.Addresses, ports)...)
		}
	}
	return addresses
}

func joinPorts(ips []string, ports []int32) []netip.AddrPort {
	var addresses []netip.AddrPort
	for _, text := range ips {
		for _, port := range ports {
			if ip, err := netip.ParseAddr(text); err == nil && port != 0 {
				addresses = append(addresses, netip.AddrPortFrom(ip, uint16(port)))
			}
		}
	}
	return addresses
}

func addressList(addresses []netip.AddrPort) string {
	return strings.Join(transform(addresses, netip.AddrPort.String), ",")
}
