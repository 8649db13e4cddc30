// Package clustersettings checks ClusterSettings and reports on it. The engine applies it to add-ons.
package clustersettings

import (
	"context"
	"net/url"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// APIName selects this API, which is served whenever another is.
const APIName = "clustersettings"

// Frontend translates ClusterSettings.
type Frontend struct{}

// API implements engine.Frontend.
func (Frontend) API() engine.API {
	return engine.API{Name: APIName, Kind: keelsonv1.SchemeGroupVersion.WithKind(keelsonv1.ClusterSettingsKind)}
}

// Build implements engine.Frontend. The unit installs nothing, and its Memo is the no-proxy list.
func (Frontend) Build(ctx context.Context, o *object.Object, env engine.Env) (*engine.Unit, error) {
	if o.Name != keelsonv1.ClusterSettingsName {
		return &engine.Unit{}, fault.AtField(fault.Stallf("the name must be %s", keelsonv1.ClusterSettingsName), "metadata", "name")
	}
	settings, err := engine.ReadSettings(ctx, env, o)
	unit := &engine.Unit{Memo: settings.NoProxy()}
	var stored keelsonv1.ClusterSettings
	if o.Decode(&stored) == nil && stored.Spec.Proxy != nil && (hasPassword(stored.Spec.Proxy.HTTPProxy) || hasPassword(stored.Spec.Proxy.HTTPSProxy)) {
		unit.Warnings = []engine.Warning{{Field: []string{"spec", "proxy"}, Message: "the proxy's password can be read by whoever can read an add-on's pods"}}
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

// Report implements engine.Frontend.
func (Frontend) Report(o *object.Object, unit *engine.Unit, outcome engine.Outcome) (engine.Report, error) {
	var stored keelsonv1.ClusterSettings
	if err := o.Decode(&stored); err != nil {
		return engine.Report{}, err
	}
	status := stored.Status
	status.NoProxy, _ = unit.Memo.(string)
	outcome.SetConditions(&status.Conditions, o.Generation)
	return engine.Report{Status: status}, nil
}
