package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-dev/keelson/internal/object"
)

// An Assumption is something that a stand-in did for an object, and that a real cluster might not do.
type Assumption struct {
	Object object.Ref `json:"object"`
	// Message completes a sentence that begins with the object's name.
	Message string `json:"message"`
}

// Assumptions lists, sorted, the webhooks, aggregated APIs and load balancers that have stand-ins now, and the claims
// and workloads that have had one since the start. Without Options.StandIns there are none.
func (c *Cluster) Assumptions(ctx context.Context) ([]Assumption, error) {
	if c.standIns == nil {
		return nil, nil
	}
	all := c.standIns.made.list()
	for _, find := range []func(context.Context, kubernetes.Interface) ([]Assumption, error){
		webhookAssumptions, backendAssumptions, loadBalancerAssumptions,
	} {
		found, err := find(ctx, c.standIns.client)
		if err != nil {
			return nil, fmt.Errorf("list what the sandbox assumed: %w", err)
		}
		all = append(all, found...)
	}
	slices.SortFunc(all, func(a, b Assumption) int {
		return cmp.Or(object.Compare(a.Object, b.Object), strings.Compare(a.Message, b.Message))
	})
	return all, nil
}

func webhookAssumptions(ctx context.Context, client kubernetes.Interface) ([]Assumption, error) {
	mutating, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	validating, err := client.AdmissionregistrationV1().ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var found []Assumption
	add := func(kind, name string) {
		ref := object.Ref{Group: registrationv1.GroupName, Kind: kind, Name: name}
		found = append(found, Assumption{ref, "is bypassed, because no pod can serve it"})
	}
	for _, configuration := range mutating.Items {
		add("MutatingWebhookConfiguration", configuration.Name)
	}
	for _, configuration := range validating.Items {
		add("ValidatingWebhookConfiguration", configuration.Name)
	}
	return found, nil
}

func backendAssumptions(ctx context.Context, client kubernetes.Interface) ([]Assumption, error) {
	aggregated, err := aggregatedAPIs(ctx, client)
	if err != nil {
		return nil, err
	}
	conversions, err := conversionWebhooks(ctx, client)
	if err != nil {
		return nil, err
	}
	var found []Assumption
	for _, api := range aggregated {
		found = append(found, Assumption{api.owner, "serves no resources, because no pod can serve it"})
	}
	for _, webhook := range conversions {
		found = append(found, Assumption{webhook.owner, "converts objects by changing only their apiVersion, because no pod can serve its webhook"})
	}
	return found, nil
}

func loadBalancerAssumptions(ctx context.Context, client kubernetes.Interface) ([]Assumption, error) {
	services, err := client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var found []Assumption
	for _, service := range services.Items {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			ref := object.NewRef(object.Service, service.Namespace, service.Name)
			found = append(found, Assumption{ref, "is given an address, although there is no load balancer"})
		}
	}
	return found, nil
}

// assumptionLog keeps the controllers' assumptions, since the pod or claim of a hook may be gone when they are listed.
// A controller adds one before it acts, so that whoever sees the effect also finds the assumption.
type assumptionLog struct {
	mu      sync.Mutex
	entries []Assumption
}

func (l *assumptionLog) add(ref object.Ref, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := Assumption{ref, message}
	if !slices.Contains(l.entries, entry) {
		l.entries = append(l.entries, entry)
	}
}

func (l *assumptionLog) list() []Assumption {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}
