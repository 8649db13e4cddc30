package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-dev/keelson/internal/object"
)

// A backend is a Service that the API server calls for an APIService or a CRD, its owner.
type backend struct {
	owner object.Ref
	clientConfig
}

// clientConfig has the fields that an APIService's spec shares with a webhook's client configuration.
type clientConfig struct {
	Service *struct {
		Namespace, Name string
		Port            int
	}
	CABundle []byte
}

// hostname is the name that the API server expects in the backend's certificate.
func (b backend) hostname() string { return b.Service.Name + "." + b.Service.Namespace + ".svc" }

// backends answers in place of the simulated pods behind such Services.
type backends struct {
	client kubernetes.Interface
	// authority is set only with stand-ins. Without it, only an aggregated API with its own certificate is answered.
	authority *authority
}

// simulate answers for the backend at a Service's address, on the loopback address that it returns, until ctx ends.
func (b backends) simulate(ctx context.Context, address string) (netip.AddrPort, bool) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /apis/{group}/{version}", serveDiscovery)
	target, found := b.find(ctx, address, aggregatedAPIs)
	if b.authority != nil {
		routes.HandleFunc("POST /", serveConversion)
		routes.HandleFunc("GET /", http.NotFound) // The API server takes 404, but not 405, to mean no OpenAPI.
		if !found {
			target, found = b.find(ctx, address, conversionWebhooks)
		}
	}
	if !found {
		return netip.AddrPort{}, false
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"), &tls.Config{Certificates: b.certificates(ctx, target)})
	if err != nil { // As it is without a certificate.
		return netip.AddrPort{}, false
	}
	// The API server reports a failed handshake to its own client, so the log would only repeat it on the terminal.
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0)}
	context.AfterFunc(ctx, func() { server.Close() })
	go server.Serve(listener) //nolint:errcheck // It returns when the server is closed.
	return loopbackAddress(listener.Addr().String())
}

// find returns the listed backend whose Service has an address. After an error it finds none, and the call fails.
func (b backends) find(ctx context.Context, address string, list func(context.Context, kubernetes.Interface) ([]backend, error)) (backend, bool) {
	candidates, err := list(ctx, b.client)
	if err != nil {
		return backend{}, false
	}
	for _, candidate := range candidates {
		service, err := b.client.CoreV1().Services(candidate.Service.Namespace).Get(ctx, candidate.Service.Name, metav1.GetOptions{})
		if err != nil {
			continue
		}
		host := cmp.Or(service.Spec.ClusterIP, service.Spec.ExternalName)
		if net.JoinHostPort(host, strconv.Itoa(candidate.Service.Port)) == address {
			return candidate, true
		}
	}
	return backend{}, false
}

// certificates chooses what the API server will trust: a Secret's certificate if the backend has a CA bundle, and
// otherwise one from the sandbox's authority.
func (b backends) certificates(ctx context.Context, target backend) []tls.Certificate {
	own := b.certificatesInSecrets(ctx, target)
	if b.authority == nil || len(own) > 0 && len(target.CABundle) > 0 {
		return own
	}
	issued, err := b.authority.certificateFor(target.hostname())
	if err != nil {
		return own
	}
	return []tls.Certificate{issued}
}

func (b backends) certificatesInSecrets(ctx context.Context, target backend) []tls.Certificate {
	secrets, err := b.client.CoreV1().Secrets(target.Service.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var found []tls.Certificate
	for _, secret := range secrets.Items {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && pair.Leaf.VerifyHostname(target.hostname()) == nil {
			found = append(found, pair)
		}
	}
	return found
}

func getJSON(ctx context.Context, client kubernetes.Interface, path string, into any) error {
	data, err := client.Discovery().RESTClient().Get().AbsPath(path).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
