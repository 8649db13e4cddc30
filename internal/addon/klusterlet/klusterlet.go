// Package klusterlet serves KlusterletAddonConfig on an Open Cluster Management hub. It installs
// nothing itself: each config becomes ManagedClusterAddOns, whose own managers ship the agents.
package klusterlet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	annotationPause = "klusterletaddonconfig-pause"

	// parallelConfigs keeps the memory of a hub with thousands of clusters bounded.
	parallelConfigs = 16
)

var kind = agentv1.SchemeGroupVersion.WithKind(agentv1.KlusterletAddonConfigKind)

// Frontend translates KlusterletAddonConfigs.
type Frontend struct {
	Options
	// Getenv reads the original's variables, which stand in for the options that are not set.
	Getenv func(string) string
	// Lockdown may name the account, in each cluster's namespace, that writes the add-ons.
	Lockdown addon.Lockdown
}

// API implements addon.Frontend. There is no finalizer, since deleting a config leaves its add-ons.
func (Frontend) API() addon.API {
	return addon.API{
		Name: "klusterlet", Kind: kind, Parallel: parallelConfigs,
		Original: addon.Original{
			Name: "klusterlet-addon-controller", Namespaces: []string{"open-cluster-management"},
			Leases: []string{"klusterlet-addon-controller-lock"},
			Images: []string{"klusterlet-addon-controller", "klusterlet-addon-controller-rhel8", "klusterlet-addon-controller-rhel9"},
		},
	}
}

// build is one translation of a config.
type build struct {
	Frontend
	ctx     context.Context
	env     addon.Env
	config  agentv1.KlusterletAddonConfig
	cluster managedCluster
	// detected is the proxy of the cluster's install config.
	detected agentv1.ProxyConfig

	unit    *addon.Unit
	patches []*object.Object
	enabled int
}

// Build implements addon.Frontend.
func (f Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	// The add-ons are the hub's: they carry no mark of Keelson's ownership, and outlive the config.
	set := &addon.ObjectSet{Owner: apply.SetOwner(o.Ref()), Policy: shared}
	b := &build{Frontend: f, ctx: ctx, env: env, unit: &addon.Unit{Content: set}}
	b.unit.Gate.Suspended = isTrue(o.Annotations[annotationPause])
	b.unit.ServiceAccount = f.Lockdown.ServiceAccount(o.Ref(), "")
	if err := o.Decode(&b.config); err != nil {
		return b.unit, fault.Stall(err)
	}
	if o.Name != o.Namespace {
		err := fault.Stallf("is not read: a config's name and namespace must both be the name of its ManagedCluster, and this one is in namespace %s", o.Namespace)
		return b.unit, fault.AtField(err, "metadata", "name")
	}
	b.warnOfRetiredFields()
	var err error
	if b.cluster, err = findCluster(ctx, env, o.Name); err != nil {
		return b.unit, err
	}

	// One add-on's trouble does not hold the others back.
	failures := []error{b.detectProxy()}
	if !b.unit.Gate.Suspended {
		failures = append(failures, b.defaultProxyPolicy(o))
		for _, name := range slices.Sorted(maps.Keys(agentv1.KlusterletAddons)) {
			failures = append(failures, b.visit(name))
		}
	}
	patches := b.patches
	set.Revision, set.Unfinished = object.Digest(patches), joinDistinct(failures)
	b.unit.Summary = fmt.Sprint("add-ons enabled: ", b.enabled)
	set.Load = func(context.Context) ([]*object.Object, error) { return patches, nil }
	return b.unit, nil
}

func shared(object.Ref, *object.Object, *object.Object) addon.ObjectPolicy {
	return addon.ObjectPolicy{Ownership: addon.Shared, Stage: 1}
}

func isTrue(value string) bool { return strings.EqualFold(value, "true") }

// joinDistinct tells once of a cause that several add-ons share.
func joinDistinct(errs []error) (joined error) {
	var seen []string
	for _, err := range errs {
		switch {
		case err == nil || slices.Contains(seen, err.Error()):
			continue
		case joined == nil:
			joined = err
		default:
			joined = fmt.Errorf("%w; %w", joined, err)
		}
		seen = append(seen, err.Error())
	}
	return joined
}

func (b *build) warn(message string, field ...string) {
	if !slices.ContainsFunc(b.unit.Warnings, func(w addon.Warning) bool { return w.Message == message }) {
		b.unit.Warnings = append(b.unit.Warnings, addon.Warning{Field: field, Message: message})
	}
}

// warnOfRetiredFields passes over the cluster's name and labels, which the hub's own tools still write.
func (b *build) warnOfRetiredFields() {
	spec := b.config.Spec
	if spec.IAMPolicyControllerConfig.Enabled {
		b.warn("spec.iamPolicyController is retired, and its add-on is deleted", "spec", "iamPolicyController")
	}
	if spec.Version != "" {
		b.warn("spec.version is retired, and has no effect", "spec", "version")
	}
	if name := b.config.Name; (spec.ClusterName != "" && spec.ClusterName != name) || (spec.ClusterNamespace != "" && spec.ClusterNamespace != name) {
		b.warn("spec.clusterName and spec.clusterNamespace are retired; this config is for the cluster "+name, "spec", "clusterName")
	}
}

// defaultProxyPolicy gives a detected proxy to an application manager that has no policy. The
// original records that in the spec, where users and their tools see it.
func (b *build) defaultProxyPolicy(o *object.Object) error {
	manager := &b.config.Spec.ApplicationManagerConfig
	if b.detected == (agentv1.ProxyConfig{}) || !manager.Enabled || manager.ProxyPolicy != "" {
		return nil
	}
	manager.ProxyPolicy = agentv1.ProxyPolicyOCPGlobalProxy
	// A shared object is patched only in the state in which it was read.
	current, err := b.env.Get(b.ctx, o.Ref())
	if current == nil || current.Generation != o.Generation {
		return err
	}
	patch := &unstructured.Unstructured{}
	patch.SetGroupVersionKind(kind)
	patch.SetNamespace(o.Namespace)
	patch.SetName(o.Name)
	err = unstructured.SetNestedField(patch.Object, string(manager.ProxyPolicy), "spec", "applicationManager", "proxyPolicy")
	b.patches = append(b.patches, object.FromUnstructured(patch))
	return err
}

// Report implements addon.Frontend.
func (Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	status := statusOf(o)
	if found, ok := unit.Memo.(*detection); ok {
		found.record(&status)
	}
	if outcome.State == addon.Suspended && isTrue(o.Annotations[annotationPause]) {
		outcome.Message = "is paused by the annotation " + annotationPause
	}
	outcome.SetConditions(&status.Conditions, o.Generation)
	return addon.Report{Status: status}, nil
}

func statusOf(o *object.Object) agentv1.KlusterletAddonConfigStatus {
	var stored struct {
		Status agentv1.KlusterletAddonConfigStatus `json:"status"`
	}
	if o != nil {
		_ = o.Decode(&stored) // What cannot be read is written afresh.
	}
	return stored.Status
}
