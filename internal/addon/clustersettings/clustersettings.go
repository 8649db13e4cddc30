// Package clustersettings checks ClusterSettings and reports on it. The engine applies it to add-ons.
package clustersettings

import (
	"context"
	"net/url"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// APIName selects this API, which is served whenever another is.
const APIName = "clustersettings"

// Frontend translates ClusterSettings.
type Frontend struct{}

// API implements addon.Frontend.
func (Frontend) API() addon.API {
	return addon.API{Name: APIName, Kind: keelsonv1.SchemeGroupVersion.WithKind(keelsonv1.ClusterSettingsKind)}
}

// Build implements addon.Frontend. The unit installs nothing, and its Memo is the no-proxy list.
func (Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	if o.Name != keelsonv1.ClusterSettingsName {
		return &addon.Unit{Content: addon.Artifact{}}, fault.AtField(fault.Stallf("the name must be %s", keelsonv1.ClusterSettingsName), "metadata", "name")
	}
	settings, err := addon.ReadSettings(ctx, env, o)
	unit := &addon.Unit{Content: addon.Artifact{}, Memo: settings.NoProxy()}
	var stored keelsonv1.ClusterSettings
	if o.Decode(&stored) == nil && stored.Spec.Proxy != nil && (hasPassword(stored.Spec.Proxy.HTTPProxy) || hasPassword(stored.Spec.Proxy.HTTPSProxy)) {
		unit.Warnings = []addon.Warning{{Field: []string{"spec", "proxy"}, Message: "the proxy's password can be read by whoever can read an add-on's pods"}}
	}
	return unit, err
}

func hasPassword(proxy string) bool {
	parsed, err := url.Parse(proxy)
	if err != nil {
		return false
	}
	_, has := parsed.User.Password()
	return has
}

// Report implements addon.Frontend.
func (Frontend) Report(o *object.Object, unit *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	var stored keelsonv1.ClusterSettings
	if err := o.Decode(&stored); err != nil {
		return addon.Report{}, err
	}
	status := stored.Status
	status.NoProxy, _ = unit.Memo.(string)
	outcome.SetConditions(&status.Conditions, o.Generation)
	return addon.Report{Status: status}, nil
}
