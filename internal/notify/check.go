package notify

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// Check returns what keeps events from arriving, as far as the user may read that. The address is the
// operator's --events-addr, and running says whether there is an operator.
func Check(ctx context.Context, c *cluster.Cluster, address string, running bool) (warnings []string) {
	view := c.NewView(func() {})
	defer view.Close()
	alerts := len(listAlerts(ctx, view))
	destinations, err := findDestinations(ctx, view, address)
	served := slices.ContainsFunc(destinations, func(d destination) bool { return d.name == controllerName })
	switch {
	case alerts > 0 && !served && err == nil:
		warnings = append(warnings, fmt.Sprintf("no events are sent to the cluster's Alerts (%d): there is no Service of Flux's %s, and the operator has no --events-addr", alerts, controllerName))
	case alerts > 0 && !running:
		warnings = append(warnings, fmt.Sprintf("Keelson sends nothing to the cluster's Alerts (%d) until an operator runs", alerts))
	case alerts > 0 && served:
		if service, down := hasNoPods(ctx, c, destinations[0].address); down {
			warnings = append(warnings, fmt.Sprintf("no events are sent to the cluster's Alerts (%d): %s has no ready pod", alerts, service))
		}
	}
	if !running || len(destinations) == 0 {
		return warnings
	}
	stored, err := readState(ctx, c)
	if format.IsUnreadable(err) {
		warnings = append(warnings, err.Error())
	}
	for _, d := range destinations {
		if cause := stored.Errors[d.name]; cause != "" {
			warnings = append(warnings, fmt.Sprintf("events do not reach %s: %s", d.name, cause))
		}
	}
	return warnings
}

// hasNoPods reports whether an address is known to be that of a Service without a ready endpoint.
func hasNoPods(ctx context.Context, c *cluster.Cluster, address string) (ref object.Ref, down bool) {
	u, err := url.Parse(address)
	if err != nil {
		return ref, false
	}
	ref, named := serviceIn(u)
	if !named {
		return ref, false
	}
	service, err := c.Typed.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return ref, apierrors.IsNotFound(err)
	}
	list, err := c.Typed.DiscoveryV1().EndpointSlices(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + ref.Name})
	return ref, err == nil && !slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
	})
}
