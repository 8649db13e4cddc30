package klusterlet

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

const (
	addonGroup = "addon.open-cluster-management.io"
	// addonVersion is the one that has installNamespace.
	addonVersion = "v1alpha1"

	annotationHost = "addon.open-cluster-management.io/hosting-cluster-name"
)

var (
	managedAddons = cluster.Query{Kind: schema.GroupKind{Group: addonGroup, Kind: "ManagedClusterAddOn"}, Version: addonVersion, MetadataOnly: true}
	hubAddons     = cluster.Query{Kind: schema.GroupKind{Group: addonGroup, Kind: "ClusterManagementAddOn"}}
)

// switchOf returns what the spec says of an add-on, and whether its agent can run on a hosting cluster.
func switchOf(spec *agentv1.KlusterletAddonConfigSpec, name string) (agent agentv1.KlusterletAddonAgentConfigSpec, hostable bool) {
	switch name {
	case agentv1.ApplicationAddonName:
		return spec.ApplicationManagerConfig, false
	case agentv1.CertPolicyAddonName:
		return spec.CertPolicyControllerConfig, true
	case agentv1.ConfigPolicyAddonName, agentv1.PolicyFrameworkAddonName:
		return spec.PolicyController, true
	case agentv1.SearchAddonName:
		return spec.SearchCollectorConfig, false
	}
	return agentv1.KlusterletAddonAgentConfigSpec{Enabled: name == agentv1.WorkManagerAddonName}, false
}

// visit works out what happens to one add-on. With an error, nothing does.
func (b *build) visit(name string) error {
	agent, hostable := switchOf(&b.config.Spec, name)
	if agent.Enabled && !agentv1.KlusterletAddons[name] {
		return nil
	}
	if placed, err := b.placedByHub(name); placed || err != nil {
		return err
	}
	ref := object.NewRef(managedAddons.Kind, b.cluster.Name, name)
	live, err := b.env.Find(b.ctx, managedAddons, ref)
	switch {
	case err != nil || (live == nil && !agent.Enabled):
		return err
	case !agent.Enabled:
		prune := &b.unit.Objects().Prune
		prune.Delete = append(prune.Delete, ref)
		return nil
	case live != nil && live.Deleting():
		return fault.Waitf("waits for %s to be deleted, to create it again", ref)
	}
	values, err := b.valuesOf(name, agent.ProxyPolicy)
	if err != nil {
		return err
	}
	patch, err := b.patchOf(ref, live, values, hostable)
	if err != nil {
		return fault.Stallf("%s: %w", ref, err)
	}
	// A member costs memory for as long as the set has it, and a hub has tens of thousands of add-ons.
	b.enabled++
	if live == nil || apply.Changes(patch, live) {
		b.patches = append(b.patches, patch)
	}
	return nil
}

// placedByHub reports whether the hub installs an add-on by placements, so that no config has a say.
func (b *build) placedByHub(name string) (bool, error) {
	found, err := b.env.Find(b.ctx, hubAddons, object.NewRef(hubAddons.Kind, "", name))
	if found == nil {
		return false, err
	}
	var hubAddon struct {
		Spec struct {
			InstallStrategy struct {
				Type string `json:"type"`
			} `json:"installStrategy"`
		} `json:"spec"`
	}
	err = found.Decode(&hubAddon)
	return hubAddon.Spec.InstallStrategy.Type == "Placements", err
}

func (b *build) valuesOf(name string, policy agentv1.ProxyPolicy) (values agentv1.GlobalValues, err error) {
	proxy, proxied := map[agentv1.ProxyPolicy]agentv1.ProxyConfig{
		agentv1.ProxyPolicyCustomProxy: b.config.Spec.ProxyConfig, agentv1.ProxyPolicyOCPGlobalProxy: b.detected,
	}[policy]
	if proxied {
		values.ProxyConfig = settings.ProxyVariables(proxy.HTTPProxy, proxy.HTTPSProxy, proxy.NoProxy)
	}
	var imageErr error
	values.NodeSelector, err = b.cluster.nodeSelector()
	values.ImageOverrides, imageErr = b.imagesOf(name)
	return values, cmp.Or(err, imageErr)
}

// patchOf returns a whole add-on if there is none. Of one that exists, only the values are kept up.
func (b *build) patchOf(ref object.Ref, live *object.Object, values agentv1.GlobalValues, hostable bool) (*object.Object, error) {
	var stored map[string]string
	if live != nil {
		stored = live.Annotations
	}
	merged, err := mergeValues(stored, values)
	if err != nil {
		return nil, fmt.Errorf("its values are left as they are: %w", err)
	}
	if b.env.Observing() && live != nil {
		delete(merged, annotationOwnKeys) // The original controller keeps no such record, and is not behind for that.
	}
	annotations := map[string]any{}
	for key, value := range merged {
		if value != "" {
			annotations[key] = value
		} else if _, present := stored[key]; present {
			annotations[key] = nil
		}
	}
	metadata := map[string]any{"namespace": ref.Namespace, "name": ref.Name}
	patch := map[string]any{"apiVersion": addonGroup + "/" + addonVersion, "kind": ref.Kind, "metadata": metadata}
	if live == nil {
		namespace := agentv1.KlusterletAddonNamespace
		if host := b.cluster.host(); hostable && host != "" {
			namespace, annotations[annotationHost] = "klusterlet-"+b.cluster.Name, host
		}
		patch["spec"] = map[string]any{"installNamespace": namespace}
	}
	if len(annotations) > 0 {
		metadata["annotations"] = annotations
	}
	return object.FromUnstructured(&unstructured.Unstructured{Object: patch}), nil
}
