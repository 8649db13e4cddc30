package preflight

import (
	"errors"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// tenancy is the part that an item plays for a tenant.
type tenancy int

const (
	// tenantsOwn is for an add-on that fetches or applies a tenant's own repository.
	tenantsOwn tenancy = iota + 1
	// platformsOwn is for one that the engine takes for that, but whose files are the platform's.
	platformsOwn
)

var errTenant = errors.New("its tenant's repository has errors")

// markTenants finds the tenants, if the folder is to be applied. A check of files alone fails for any error.
func (f *Folder) markTenants() {
	if !f.options.Applies && f.options.Cluster == nil {
		return
	}
	members := map[*Item][]*object.Object{}
	for _, item := range f.Items {
		members[item.Parent] = append(members[item.Parent], item.Object)
	}
	for set, objects := range members {
		ref, inputs := addonset.Ref(f.options.Set), []*object.Object(nil)
		if set != nil {
			ref = set.Object.Ref()
		}
		for above := set; above != nil; above = above.Parent {
			for _, read := range above.reads {
				if input := f.byRef[read]; input != nil {
					inputs = append(inputs, input.Object)
				}
			}
		}
		for _, tenant := range addon.TenantsAmong(f.options.Frontends, ref, objects) {
			source, role := f.byRef[tenant.Source], tenantsOwn
			if f.sources.IsPlatforms(source.Object, inputs) {
				role = platformsOwn
			}
			source.tenancy, f.byRef[tenant.Addon].tenancy = role, role
		}
	}
}

// tenant returns the nearest of the item and the sets above it that is a tenant's, or nil. The item may be nil.
func (item *Item) tenant() *Item {
	for item != nil && item.tenancy != tenantsOwn {
		item = item.Parent
	}
	return item
}

// OfTenant reports whether the item fetches or applies a tenant's own repository, or comes from one.
func (item *Item) OfTenant() bool { return item.tenant() != nil }

// PassesForTenant reports whether no set will wait for the add-on, although its files are the platform's.
func (item *Item) PassesForTenant() bool { return item.tenancy == platformsOwn && !item.OfTenant() }

// FailedTenant reports whether the item is a tenant's add-on whose repository has errors.
func (item *Item) FailedTenant() bool { return item.failed }

// addProblems adds problems of what an add-on fetches or applies, or for nil of the entry. A tenant's
// errors fail only that tenant.
func (f *Folder) addProblems(of *Item, problems ...manifest.Problem) {
	tenant := of.tenant()
	for _, problem := range problems {
		if tenant != nil && problem.Severity == manifest.Error {
			tenant.failed = true
			// Without a kind it is never folded.
			problem.Severity, problem.Kind = manifest.Warning, ""
			problem.Message = fmt.Sprintf("a tenant's %s will fail: %s", tenant.Object.Ref(), problem.Message)
		}
		problem.Strict = problem.Strict && tenant == nil
		f.Problems = append(f.Problems, problem)
	}
}

// dropFailedTenants leaves what a failed tenant applies unknown, so that no plan takes a part of it for the whole.
func (f *Folder) dropFailedTenants() {
	failed := slices.DeleteFunc(slices.Clone(f.Items), func(item *Item) bool { return !item.failed })
	for _, tenant := range failed {
		tenant.err, tenant.Repeated = errTenant, nil
		for _, ref := range f.Graph.Descendants(tenant.Object.Ref()) {
			f.Graph.Remove(ref)
		}
		f.drop(func(item *Item) bool { return item.isBelow(tenant) })
	}
}
