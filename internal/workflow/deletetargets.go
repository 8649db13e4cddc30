package workflow

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon/addonset"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/plan"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// selectByName finds the sets and the add-ons that the request names.
func (d *Delete) selectByName() error {
	namespace := ""
	if d.request.Explicit.Namespace {
		namespace = d.request.Namespace
	}
	chosen, err := Select(d.rows, d.request.Names, namespace)
	if err != nil {
		return err
	}
	var addons []engine.Row
	for _, row := range chosen {
		if isSet(row.Ref) {
			d.add(row.Ref.Name, d.objectsOf(row.Ref.Name))
		} else {
			addons = append(addons, row)
		}
	}
	for _, row := range addons {
		if err := d.selectAddon(row); err != nil {
			return err
		}
	}
	return nil
}

func (d *Delete) selectAddon(row engine.Row) error {
	refs := []object.Ref{row.Ref}
	holders := slices.DeleteFunc(d.store.Names(), func(name string) bool { return !slices.Contains(d.objectsOf(name), row.Ref) })
	switch set := d.request.Set; {
	case d.request.Explicit.Name && !slices.Contains(holders, set):
		return fmt.Errorf("%s is not part of AddonSet %s", row.Ref, set)
	case d.request.Explicit.Name:
		holders = []string{set}
	case len(row.Lineage) > 1 && !isSet(row.Lineage[1]):
		return fmt.Errorf("%s would be applied again by %s; remove it from there", row.Ref, row.Lineage[1])
	case len(holders) > 1:
		return fmt.Errorf("%s is part of the AddonSets %s; pass --name to choose the set to remove it from. It is deleted once it is in no set",
			row.Ref, strings.Join(holders, " and "))
	}
	for _, name := range holders {
		d.add(name, refs)
	}
	if len(holders) == 0 && row.Object != nil {
		d.loose = append(d.loose, row.Ref)
	}
	return nil
}

// selectByFiles finds the sets that the manifests were applied as. A set of other manifests is left alone,
// even if it has objects of the same names.
func (d *Delete) selectByFiles(ctx context.Context) error {
	request := d.request
	folder, err := preflight.Read(ctx, request.Options)
	if err != nil {
		return err
	}
	if err := d.session.reportProblems(folder.Problems); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	implied, err := folder.Implied(ctx)
	if err != nil {
		return err
	}
	identity := identityOf(folder, originOf(request.Paths), request.Namespace, request.Explicit)
	refs := object.Union(identity.objects, implied)
	if set := d.store.Get(request.Set); set != nil && (request.Explicit.Name || identity.origin.continues(set.Spec.Origin)) {
		if err := identity.checkNamespace(set); err != nil {
			return err
		}
	}
	var others []string
	for _, name := range d.store.Names() {
		set, has := d.store.Get(name), object.Among(d.objectsOf(name), refs)
		switch applied := identity.wasAppliedAs(set, request.Set); {
		case applied && (len(has) > 0 || name == request.Set):
			d.add(name, has)
		case len(has) > 0:
			others = append(others, name)
		}
	}
	for _, row := range d.rows {
		if slices.Contains(refs, row.Ref) && len(row.Lineage) == 1 && row.Object != nil && !request.Explicit.Name {
			d.loose = append(d.loose, row.Ref)
		}
	}
	if len(d.sets) == 0 {
		for _, name := range others {
			d.session.report.Warning(fmt.Sprintf("AddonSet %s has objects of these names, but was applied from %s; "+
				"to delete them from it, pass --name %[1]s", name, d.store.Get(name).Spec.Origin))
		}
	}
	return nil
}

func isSet(ref object.Ref) bool { return ref == addonset.Ref(ref.Name) }

// objectsOf lists what a set has applied, or is to.
func (d *Delete) objectsOf(name string) (refs []object.Ref) {
	if set := d.store.Get(name); set != nil {
		refs = addonset.Inventory(set)
	}
	if row := find(d.rows, addonset.Ref(name)); row != nil && row.Set != nil {
		for _, member := range row.Set.Members {
			refs = append(refs, member.Ref)
		}
	}
	return object.Union(refs)
}

func (d *Delete) add(name string, refs []object.Ref) {
	set := addonset.Ref(name)
	if at := slices.IndexFunc(d.sets, func(each plan.Removal) bool { return each.Set == set }); at >= 0 {
		d.sets[at].Objects = object.Union(d.sets[at].Objects, refs)
	} else if d.store.Has(name) {
		d.sets = append(d.sets, plan.Removal{Set: set, Objects: refs})
	}
}
