package plan

import (
	"context"
	"slices"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// installation is an original controller with the add-on that installs it.
type installation struct {
	by *entry
	addon.InstalledOriginal
}

// gatherOriginals notes the APIs that Keelson will leave to their original controllers.
func (p *planner) gatherOriginals(ctx context.Context) error {
	var installed []installation
	for _, a := range p.addons {
		for _, original := range p.originalsOf(ctx, a) {
			installed = append(installed, installation{a, original})
			a.note("%s is the original controller of the %s API, so Keelson will not reconcile that API", original.Workload, original.API)
		}
	}
	for _, a := range p.addons {
		if a.item.Frontend == nil || a.unit().ServedBy == addon.Keelson {
			continue
		}
		api := a.item.Frontend.API()
		original := p.originalOf(a, api, installed)
		if original == "" {
			continue
		}
		a.note("Keelson will store it but not reconcile it: %s serves the %s API", original, api.Name)
		if api.Original.InstallsOwnVersion {
			a.wants, a.KnownAfterApply = nil, api.Original.Name+" decides what it installs"
		}
	}
	return nil
}

func (p *planner) originalsOf(ctx context.Context, a *entry) []addon.InstalledOriginal {
	if a.unit().Kubeconfig != nil || a.unit().Ignored != "" {
		return nil
	}
	var manifests []*object.Object
	if rendering := a.item.Rendering; rendering != nil {
		manifests = addon.InstalledBy(rendering.Contents)
	}
	for _, w := range a.wants {
		if !w.by.unit().Objects().Ignores(w.desired) {
			manifests = append(manifests, w.desired)
		}
	}
	var found []addon.InstalledOriginal
	for _, candidate := range addon.Candidates(p.Frontends, manifests) {
		if original, confirmed := candidate.Confirm(ctx, p.view, a.unit().ServiceAccount, true); confirmed {
			found = append(found, original)
		}
	}
	return found
}

// originalOf returns the original controller that will serve an add-on, or "".
func (p *planner) originalOf(a *entry, api addon.API, installed []installation) string {
	original := p.Originals[api.Name]
	at := slices.IndexFunc(installed, func(b installation) bool { return b.API == api.Name })
	if original != "" || at < 0 {
		return original
	}
	b := installed[at]
	if b.Pending && addon.Prerequisites(p.Folder.Graph, b.addonInGraph(p.Set), b.InstalledOriginal, api)[a.Ref] {
		return ""
	}
	return b.Workload.String()
}

// addonInGraph names the add-on as the folder's graph does, in which the folder's own objects have no parent.
func (b installation) addonInGraph(set object.Ref) object.Ref {
	if b.by.Ref == set {
		return object.Ref{}
	}
	return b.by.Ref
}
