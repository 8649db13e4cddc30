package engine

import (
	"context"
	"slices"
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

// takesSettings reports whether Keelson installs the unit's content, and in this cluster.
func (u *Unit) takesSettings() bool {
	return u.Kubeconfig == nil && u.ServedBy == "" && u.Ignored == ""
}

// UseSettings returns those of the cluster's settings that hold for an add-on, and gives them to its
// release, if it has one.
func (u *Unit) UseSettings(all *podsettings.Settings, addon *object.Object) (*podsettings.Settings, error) {
	if !u.takesSettings() {
		return nil, nil
	}
	own, err := all.For(addon.Annotations)
	switch {
	case own == nil || u.Release == nil:
	case u.Delegate != nil && (u.Delegate.Wanted || addon.Annotations[AnnotationDelegated] != ""):
		u.Warnings = append(u.Warnings, Warning{Message: "a Job runs Helm for it, so ClusterSettings reach that Job but not the chart's pods"})
		return nil, nil
	default:
		u.Release.Adjust = &release.Adjust{Digest: own.Digest(), Run: own.ApplyStream}
	}
	return own, err
}

// useSettings reads the ClusterSettings, unless the add-on brings its own, and gives them to the unit.
func (p *pass) useSettings(o *object.Object) (_ *podsettings.Settings, err error) {
	if !p.unit.takesSettings() {
		return nil, nil
	}
	if o == nil {
		if o, err = p.clusterSettings(); err != nil {
			return nil, err
		}
	}
	all, err := ReadSettings(p.ctx, liveEnv{p}, o)
	if fault.IsStall(err) {
		// Going on without them could pull from a registry, or by a route, that is not allowed.
		p.out.WaitsFor = podsettings.Ref
		return nil, fault.WithReason(ReasonDependency, fault.Stall(fault.Waitf("waits for %s: %s", podsettings.Ref, err.Error())))
	} else if err != nil {
		return nil, err
	}
	return p.unit.UseSettings(all, p.object)
}

// clusterSettings returns the object as a set is about to leave it. Unlike other inputs it is not
// waited for, since the set that writes it may itself be waiting for this add-on.
func (p *pass) clusterSettings() (*object.Object, error) {
	var planned *object.Object
	var retiring bool
	p.engine.locked(func(b *board) {
		e := b.entry(podsettings.Ref)
		e.readers.add(p.runner)
		if e.parent != p.ref && !b.inherited(e.parent).suspended {
			planned, retiring = e.planned, e.retiring && !b.inherited(p.ref).deleting
		}
	})
	// Reading a kind that is not served would make every new CRD an input of every add-on.
	if planned != nil || retiring || !p.engine.options.Cluster.APIs().Serves(podsettings.Ref.GroupKind().WithVersion("")) {
		return planned, nil
	}
	return p.inputs.Get(p.ctx, podsettings.Ref)
}

// setSettings says which settings a set's members were loaded with.
type setSettings struct {
	// used is false for a set that has no workloads, and so reads no settings.
	used bool
	// own is the ClusterSettings among the members, if there is one.
	own    *object.Object
	digest string
}

// settingsHold reports whether the members have the settings that are now in force.
func (p *pass) settingsHold() bool {
	loaded := p.set.settings
	if !loaded.used {
		return true
	}
	current, err := p.useSettings(loaded.own)
	return err == nil && current.Digest() == loaded.digest
}

// loadWithSettings loads a set's objects as they are to be applied.
func (p *pass) loadWithSettings() (objects []*object.Object, loaded setSettings, err error) {
	if objects, err = p.unit.Objects.Load(p.ctx); err != nil {
		return nil, loaded, err
	}
	var workloads []int
	for i, o := range objects {
		if ref := o.Ref(); ref.GroupKind() == podsettings.Ref.GroupKind() && ref.Name == podsettings.Ref.Name {
			loaded.own = o
		} else if object.PodSpecPath(ref.GroupKind()) != nil && !p.ruleOf(ref).Shared {
			workloads = append(workloads, i)
		}
	}
	if loaded.used = len(workloads) > 0; !loaded.used {
		return objects, loaded, nil
	}
	current, err := p.useSettings(loaded.own)
	if err != nil {
		return nil, loaded, err
	}
	objects, loaded.digest = slices.Clone(objects), current.Digest()
	for _, i := range workloads {
		adjusted, err := current.Apply(objects[i])
		if err != nil {
			return nil, loaded, fault.Stallf("%s: %w", objects[i].Ref(), err)
		}
		objects[i] = adjusted
	}
	return objects, loaded, nil
}
