package addon

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/object"
)

// TenantRecognizer is a Frontend whose add-ons may apply a repository that is a tenant's own. What goes wrong
// there fails the tenant, and neither the set that applies the add-on nor any set above that.
type TenantRecognizer interface {
	// Tenants picks such add-ons among the members of a set.
	Tenants(set object.Ref, members []*object.Object) []Tenant
}

// Tenant is an add-on that applies a tenant's repository, with the source that fetches it.
type Tenant struct{ Addon, Source object.Ref }

// Tenants are those of one set.
type Tenants []Tenant

// TenantsAmong asks each front end. The members must have their namespaces.
func TenantsAmong(frontends []Frontend, set object.Ref, members []*object.Object) (tenants Tenants) {
	for _, frontend := range frontends {
		if recognizer, ok := frontend.(TenantRecognizer); ok {
			tenants = append(tenants, recognizer.Tenants(set, members)...)
		}
	}
	return tenants
}

// Has reports whether an object is a tenant's add-on or source.
func (t Tenants) Has(ref object.Ref) bool {
	return slices.ContainsFunc(t, func(tenant Tenant) bool { return tenant.Addon == ref || tenant.Source == ref })
}
