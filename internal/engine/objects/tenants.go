package objects

import (
	"fmt"
	"slices"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// markTenants finds the members that fetch or apply a tenant's own repository. objectOf may return nil.
func (x *executor) markTenants(members []*member, objectOf func(*member) *object.Object) {
	var objects []*object.Object
	for _, m := range members {
		if o := objectOf(m); o != nil {
			objects = append(objects, o)
		}
	}
	tenants := addon.TenantsAmong(x.rc.Engine.Frontends, x.rc.Ref, objects)
	for _, m := range members {
		m.Tenant = m.Addon && tenants.Has(m.Ref)
	}
}

// isWrittenTenant reports whether the set has done its part for a tenant's add-on, which is to write the object.
func (m *member) isWrittenTenant() bool { return m.Tenant && !m.Dropped && !m.due && m.err == nil }

// awaitsTenant reports whether the set's own API withholds Ready for a tenant's add-on, as Flux's wait does.
// Nothing else of a tenant's state is part of the set's.
func (x *executor) awaitsTenant(m *member) bool {
	return x.rc.Ref.Kind != keelsonv1.AddonSetKind && !x.readyByAPI(m)
}

// recordAwaitsTenant reports whether an observed set may be applied, although its status does not have the
// revision: Flux's wait keeps that back while a tenant is not ready.
func (x *executor) recordAwaitsTenant() bool {
	return x.rc.Observing && slices.ContainsFunc(x.members, (*member).isWrittenTenant) && x.rc.RecordedAsApplied()
}

// noteAwaitedTenants tells the dependants of a set that is ready, but not by its API, what they wait for.
func noteAwaitedTenants(status *addon.Status, awaited []object.Ref) {
	status.ReadyByAPI = status.ReadyByAPI && len(awaited) == 0
	if status.Ready && len(awaited) > 0 {
		status.Message += "; its Ready condition waits for its tenants' " + object.Abridge(awaited)
	}
}

func (m *member) tenantWarnings() []string {
	if !m.InTrouble() {
		return nil
	}
	return []string{fmt.Sprintf("a tenant's %s is not ready: %s", m.Ref, m.About(m.Ref))}
}
