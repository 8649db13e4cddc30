package addon

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/release"
	podsettings "github.com/keelson-dev/keelson/internal/settings"
)

// ReadSettings returns what a ClusterSettings, which may be nil, changes in this cluster's pods.
func ReadSettings(ctx context.Context, env Env, o *object.Object) (*podsettings.Settings, error) {
	if o == nil {
		return nil, nil
	}
	var stored keelsonv1.ClusterSettings
	if err := o.Decode(&stored); err != nil {
		return nil, fault.Stall(err)
	}
	var networks []string
	if stored.Spec.Proxy != nil {
		var err error
		if networks, err = readNetworks(ctx, env); err != nil {
			return nil, err
		}
	}
	return podsettings.New(stored.Spec, networks)
}

// readNetworks returns the networks and the DNS domain that the cluster says are its own.
func readNetworks(ctx context.Context, env Env) (networks []string, err error) {
	ranges, err := env.List(ctx, cluster.Query{Kind: schema.GroupKind{Group: networkingv1.GroupName, Kind: "ServiceCIDR"}})
	if err != nil {
		return nil, err
	}
	for _, o := range ranges {
		if services := new(networkingv1.ServiceCIDR); o.Decode(services) == nil {
			networks = append(networks, services.Spec.CIDRs...)
		}
	}
	o, err := env.Get(ctx, object.NewRef(object.ConfigMap, metav1.NamespaceSystem, "kubeadm-config"))
	var stored corev1.ConfigMap
	var kubeadm struct {
		Networking struct{ PodSubnet, ServiceSubnet, DNSDomain string }
	}
	if o == nil || o.Decode(&stored) != nil || yaml.Unmarshal([]byte(stored.Data["ClusterConfiguration"]), &kubeadm) != nil {
		return networks, err
	}
	if domain := kubeadm.Networking.DNSDomain; domain != "" {
		networks = append(networks, "."+domain)
	}
	subnets := kubeadm.Networking.PodSubnet + "," + kubeadm.Networking.ServiceSubnet
	return append(networks, strings.FieldsFunc(subnets, func(r rune) bool { return r == ',' || r == ' ' })...), nil
}

// TakesSettings reports whether Keelson installs the unit's content, and in this cluster.
func (u *Unit) TakesSettings() bool {
	return u.Kubeconfig == nil && !u.ServedElsewhere() && u.Ignored == ""
}

// UseSettings returns those of the cluster's settings that hold for an add-on, and gives them to its
// release, if it has one.
func (u *Unit) UseSettings(all *podsettings.Settings, o *object.Object) (*podsettings.Settings, error) {
	if !u.TakesSettings() {
		return nil, nil
	}
	own, err := all.For(o.Annotations)
	switch {
	case own == nil || u.Release() == nil:
	case u.Release().Jobs != nil && (u.Release().Jobs.Wanted || o.Annotations[AnnotationJobMode] != ""):
		u.Warnings = append(u.Warnings, Warning{Message: "Helm runs in a Job, so ClusterSettings apply to that Job but not to the chart's pods"})
		return nil, nil
	default:
		u.Release().Adjust = &release.Adjust{Digest: own.Digest(), Run: own.ApplyStream}
	}
	return own, err
}
