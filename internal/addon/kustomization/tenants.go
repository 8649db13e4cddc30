package kustomization

import (
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// annotationTenant set to "false" says that a Kustomization is the platform's, although it looks like a tenant's.
const annotationTenant = "keelson.dev/tenant"

// Tenants implements addon.TenantRecognizer. It goes by how Flux onboards a tenant: a source and a Kustomization
// in the tenant's namespace, of which the latter acts as a service account.
func (f *Frontend) Tenants(set object.Ref, members []*object.Object) (tenants []addon.Tenant) {
	has := func(ref object.Ref) bool {
		return slices.ContainsFunc(members, func(o *object.Object) bool { return o.Ref() == ref })
	}
	for _, o := range members {
		ofPlatform := o.Namespace == set.Namespace || slices.Contains(flux.Namespaces, o.Namespace) || o.Annotations[annotationTenant] == "false"
		var ks kustomizev1.Kustomization
		if o.Ref().GroupKind() != fluxapi.Kustomization.GroupKind() || ofPlatform || o.Decode(&ks) != nil {
			continue
		}
		wanted, account := ks.Spec.SourceRef, f.options.ServiceAccount(o.Ref(), ks.Spec.ServiceAccountName)
		source, err := f.options.Source(o.Ref(), wanted.Kind, wanted.Namespace, wanted.Name)
		// A folder that does not make the account is the tenant's own.
		if err == nil && account.Name != "" && source.Namespace == o.Namespace && has(source) && (set.Namespace != "" || has(account)) {
			tenants = append(tenants, addon.Tenant{Addon: o.Ref(), Source: source})
		}
	}
	return tenants
}
