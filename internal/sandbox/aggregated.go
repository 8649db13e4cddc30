package sandbox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// aggregatedAPIs stands in for the simulated pods behind an APIService. Without an answer from them, an add-on that
// registers one could never be ready, and no namespace could be deleted.
type aggregatedAPIs struct {
	client kubernetes.Interface
}

type apiServiceList struct {
	Items []struct {
		Spec struct {
			Group, Version string
			Service        *struct {
				Namespace, Name string
				Port            int
			}
		}
	}
}

// simulate answers discovery, with no resources, at the loopback address that it returns until ctx ends. It does so
// for the address of a Service that an APIService names, if a Secret beside it has its certificate.
func (a aggregatedAPIs) simulate(ctx context.Context, address string) (netip.AddrPort, bool) {
	var list apiServiceList
	data, err := a.client.Discovery().RESTClient().Get().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").DoRaw(ctx)
	if err != nil || json.Unmarshal(data, &list) != nil {
		return netip.AddrPort{}, false
	}
	var certificates []tls.Certificate
	routes := http.NewServeMux()
	for _, api := range list.Items {
		target := api.Spec.Service
		if target == nil {
			continue
		}
		service, err := a.client.CoreV1().Services(target.Namespace).Get(ctx, target.Name, metav1.GetOptions{})
		if err != nil || net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(target.Port)) != address {
			continue
		}
		certificates = a.certificatesOf(ctx, service)
		version := schema.GroupVersion{Group: api.Spec.Group, Version: api.Spec.Version}.String()
		routes.HandleFunc("GET /apis/"+version, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			empty := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: version}
			_ = json.NewEncoder(w).Encode(empty) // The API server asks again.
		})
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"), &tls.Config{Certificates: certificates})
	if err != nil { // As it is without a certificate.
		return netip.AddrPort{}, false
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go http.Serve(listener, routes) //nolint:errcheck // It returns when the listener is closed.
	return loopbackAddress(listener.Addr().String())
}

func (a aggregatedAPIs) certificatesOf(ctx context.Context, service *corev1.Service) []tls.Certificate {
	secrets, err := a.client.CoreV1().Secrets(service.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var found []tls.Certificate
	for _, secret := range secrets.Items {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && pair.Leaf.VerifyHostname(service.Name+"."+service.Namespace+".svc") == nil {
			found = append(found, pair)
		}
	}
	return found
}
