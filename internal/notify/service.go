package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// CheckAddress refuses a value of --events-addr that is no URL. It does not quote it.
func CheckAddress(address string) error {
	if u, err := url.Parse(address); address != "" && (err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https")) {
		return errors.New("--events-addr must be a URL such as http://notification-controller.flux-system.svc/")
	}
	return nil
}

// IsDefaultAddress reports whether events go to an address without being told to.
func IsDefaultAddress(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	service, named := serviceIn(u)
	return named && service.Name == controllerName && slices.Contains(flux.Namespaces, service.Namespace) &&
		u.Scheme == "http" && portOf(u) == "80" && strings.Trim(u.RequestURI(), "/") == ""
}

// defaultAddress returns that of notification-controller's Service, or "". Any tenant can make a Service of
// that name, so one outside Flux's usual namespaces counts only beside an account that may read all Secrets.
func defaultAddress(ctx context.Context, view *cluster.View) (string, error) {
	services, err := view.List(ctx, cluster.Query{Kind: object.Service, Fields: "metadata.name=" + controllerName, MetadataOnly: true})
	at := slices.IndexFunc(services, func(o *object.Object) bool { return slices.Contains(flux.Namespaces, o.Namespace) })
	for i := 0; at < 0 && err == nil && i < len(services); i++ {
		var trusted bool
		trusted, err = view.Cluster().AccountMay(ctx, services[i].Namespace, controllerName, authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets"})
		if trusted {
			at = i
		}
	}
	if at < 0 {
		return "", err
	}
	return "http://" + controllerName + "." + services[at].Namespace + ".svc/", nil
}

// serviceIn returns the Service that a URL's host names.
func serviceIn(u *url.URL) (service object.Ref, named bool) {
	parts := strings.Split(u.Hostname(), ".")
	if len(parts) < 3 || parts[2] != "svc" {
		return service, false
	}
	return object.NewRef(object.Service, parts[1], parts[0]), true
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// route is the way to an address.
type route struct {
	url string
	// transport is nil for the default.
	transport http.RoundTripper
	// service is set if the address is that of one.
	service object.Ref
}

// routeTo asks the API server, and not DNS, where a Service is: the host network has the node's resolver.
func routeTo(ctx context.Context, c *cluster.Cluster, address string) (route, error) {
	u, err := url.Parse(address)
	if err != nil {
		return route{}, CheckAddress(address)
	}
	ref, named := serviceIn(u)
	if !named {
		return route{url: address}, nil
	}
	service, err := c.Typed.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return route{}, fmt.Errorf("%s does not exist", ref)
	} else if err != nil {
		return route{}, fmt.Errorf("%s cannot be read: %w", ref, withoutSecrets(err))
	}
	host := directHost(service, os.Getenv("KUBERNETES_SERVICE_HOST") != "")
	if host == "" {
		proxied := c.Typed.CoreV1().RESTClient().Post().Namespace(ref.Namespace).Resource("services").Name(u.Scheme + ":" + ref.Name + ":" + portOf(u)).SubResource("proxy")
		return route{proxied.URL().String() + u.RequestURI(), c.HTTP.Transport, ref}, nil
	}
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, portOf(u)))
	}
	return route{address, &http.Transport{DialContext: dial, DisableKeepAlives: true}, ref}, nil
}

// directHost returns where to connect for a Service, or "" if only the API server's proxy leads there.
// Outside a pod, a cluster IP may be another network's address.
func directHost(service *corev1.Service, inPod bool) string {
	switch spec := service.Spec; {
	case spec.Type == corev1.ServiceTypeExternalName:
		return spec.ExternalName
	case inPod && spec.ClusterIP != corev1.ClusterIPNone:
		return spec.ClusterIP
	}
	return ""
}

// explain adds the usual cause of a Service that cannot be reached.
func (r route) explain(err error) error {
	if r.service == (object.Ref{}) || isRejection(err) {
		return err
	}
	return fmt.Errorf("%w; check that the pods of %s are ready, and that its NetworkPolicies allow traffic from Keelson: Flux's default policies allow pods, but not the host network or the API server", err, r.service)
}
