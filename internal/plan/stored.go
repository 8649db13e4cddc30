package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
)

// OfStored plans Keelson's first reconcile of add-ons that the cluster already has. The request's
// Folder comes from preflight.CheckLive, and its Set is only a title.
func OfStored(ctx context.Context, request Request) (*Plan, error) {
	plan, err := makeFrom(ctx, request, (*planner).gatherStored)
	if err != nil {
		return nil, err
	}
	for _, set := range plan.Addons {
		// An update that changes no field only adds Keelson's marks.
		count := len(set.Objects)
		set.Objects = slices.DeleteFunc(set.Objects, func(change Change) bool {
			return change.Action == Update && len(change.Fields) == 0 && change.KnownAfterApply == ""
		})
		if marked := count - len(set.Objects); marked > 0 && set.Action == Upgrade && !set.NewRevision {
			set.Detail = fmt.Sprintf("Keelson's ownership metadata is added to %d of its objects", marked)
			if len(set.Objects) == 0 {
				set.Action = Adopt
				plan.Summary[Upgrade]--
				plan.Summary[Adopt]++
			}
		}
	}
	return plan, nil
}

// gatherStored takes each add-on as it is. A set that would change one shows that as a change to an object.
func (p *planner) gatherStored(ctx context.Context) error {
	for _, item := range p.Folder.Items {
		a, err := p.join(ctx, item.Object.Ref(), item)
		if err != nil {
			return err
		}
		switch unit := a.unit(); {
		case item.Unbuilt() != nil && isSource(unit):
			a.note("%s", item.Unbuilt()) // It installs nothing, and the add-ons that need it say so.
		case item.Unbuilt() != nil:
			a.KnownAfterApply = item.Unbuilt().Error()
		case unit.Kubeconfig != nil:
			a.KnownAfterApply = "it installs into another cluster"
		case unit.Objects() != nil && unit.Objects().Load != nil:
			if err := p.gatherMembers(ctx, a); err != nil {
				return err
			}
		}
	}
	for _, set := range p.addons {
		for _, w := range set.wants {
			// A set may apply itself, or a set above it.
			if member := p.byRef[w.desired.Ref()]; member != nil && !set.within(member) {
				member.parent = set
			}
		}
	}
	for _, a := range p.addons {
		if a.suspended() || a.unit().Gate.Suspended {
			a.KnownAfterApply = "" // It changes nothing, whatever it would install.
		}
	}
	return nil
}

func isSource(unit *addon.Unit) bool {
	_, is := unit.Content.(addon.Artifact)
	return is
}

func (a *entry) within(other *entry) bool {
	return a == other || (a.parent != nil && a.parent.within(other))
}

func (p *planner) gatherMembers(ctx context.Context, set *entry) error {
	objects := set.unit().Objects()
	members, err := objects.Load(ctx)
	if err != nil {
		return err
	}
	for _, o := range members {
		u := o.ToUnstructured()
		u.SetNamespace(p.Folder.APIs().Place(o.Ref(), objects.Namespace).Namespace)
		adjusted, err := set.item.Settings.Apply(object.FromUnstructured(u))
		if err != nil {
			return err
		}
		p.addMember(set, nil, &preflight.Item{Object: adjusted})
	}
	return nil
}
