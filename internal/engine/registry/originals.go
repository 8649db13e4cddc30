package registry

import (
	"maps"
	"slices"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// originals are the original controllers that Keelson stands aside for.
type originals struct {
	// serving describes the one that serves an API, by the API's name.
	serving map[string]string
	// installers holds the add-ons that install one.
	installers map[object.Ref]bool
	// changes counts the changes of what those install, and searched is its value at the start of the last search.
	changes, searched int
}

// Originals returns the original controllers that serve an API, by the API's name.
func (r *Registry) Originals() map[string]string {
	defer r.lock()()
	return maps.Clone(r.originals.serving)
}

// SearchDue is raised when the cluster should be searched for original controllers.
func (r *Registry) SearchDue() cluster.Signal { return r.searchDue }

// BeginSearch returns what to call when that search has ended. Until then a Snapshot may be busy.
func (r *Registry) BeginSearch() (end func()) {
	defer r.lock()()
	changes := r.originals.changes
	return func() {
		defer r.lock()()
		r.originals.searched = changes
	}
}

// SetRunningOriginals takes in the result of a search. Only here is an original dropped, so one whose
// add-on is gone keeps its API for as long as it still runs.
func (r *Registry) SetRunningOriginals(running map[string]string) {
	defer r.lock()()
	previous := r.originals.serving
	r.originals.serving = map[string]string{}
	maps.Copy(r.originals.serving, running)
	for _, installer := range sortedRefs(r.originals.installers) {
		r.originals.add(r.at(installer).Originals)
	}
	r.invalidateAPIs(func(api string) bool { return r.originals.serving[api] != previous[api] })
}

func (o *originals) add(installed []addon.InstalledOriginal) {
	for _, original := range installed {
		if o.serving[original.API] == "" {
			o.serving[original.API] = original.Workload.String()
		}
	}
}

// recordOriginals has Keelson stand aside in the step in which an add-on declares an original.
func (r *Registry) recordOriginals(installer object.Ref, old, next []addon.InstalledOriginal) {
	if slices.Equal(old, next) {
		return
	}
	delete(r.originals.installers, installer)
	if len(next) > 0 {
		r.originals.installers[installer] = true
	}
	r.originals.add(next)
	changed := slices.Concat(old, next)
	r.invalidateAPIs(func(api string) bool {
		return slices.ContainsFunc(changed, func(original addon.InstalledOriginal) bool { return original.API == api })
	})
	r.originals.changes++
	r.searchDue.Raise()
}

func (r *Registry) invalidateAPIs(changed func(api string) bool) {
	for ref := range r.entries {
		if api, served := r.options.APIs[ref.GroupKind()]; served && changed(api.Name) {
			r.invalidate(ref)
		}
	}
}

// Serves reports whether Keelson, and no original controller, serves the objects of ref's kind.
func (h *Handle) Serves(ref object.Ref) bool {
	r := h.registry
	defer r.lock()()
	api, served := r.options.APIs[ref.GroupKind()]
	return served && r.originals.serving[api.Name] == ""
}

// Original returns the original controller that serves this add-on, or "". Until an original runs,
// Keelson goes on serving the add-ons that it takes to install it.
func (h *Handle) Original() string {
	r := h.registry
	defer r.lock()()
	api := r.options.APIs[h.ref.GroupKind()]
	for installer := range r.originals.installers {
		for _, original := range r.at(installer).Originals {
			if original.API != api.Name || !original.Pending {
				continue
			}
			h.subscribe(onGraph)
			if addon.Prerequisites(r.graph, installer, original, api)[h.ref] {
				return ""
			}
		}
	}
	return r.originals.serving[api.Name]
}

// awaitsOwnOriginal reports whether an edge would have an original controller wait for an object that it is to serve.
func (h *Handle) awaitsOwnOriginal(edge graph.Edge) bool {
	r := h.registry
	for _, original := range r.at(h.ref).Originals {
		for _, api := range r.options.APIs {
			if api.Name == original.API && edge.From == addon.InstallingNode(r.graph, h.ref, original) && addon.LeftToOriginal(r.graph, edge, api) {
				return true
			}
		}
	}
	return false
}

// installs reports whether an add-on may install anything. The APIs without a finalizer do not.
func (r *Registry) installs(ref object.Ref) bool {
	return r.at(ref).addon && r.options.APIs[ref.GroupKind()].Finalizer != ""
}

func (r *Registry) installerUndeclared() bool {
	for ref := range r.undeclared {
		if r.installs(ref) {
			return true
		}
	}
	return false
}

// InstallerUndeclared reports whether an add-on that may install an original has yet to declare.
func (h *Handle) InstallerUndeclared() bool {
	defer h.registry.lock()()
	return h.registry.installerUndeclared()
}

// MayCreate is false while an original serves an API, and until the add-ons that were there at the
// start have declared which they install.
func (r *Registry) MayCreate(api string) bool {
	defer r.lock()()
	starting := r.round == 0 && r.installerUndeclared() && time.Since(r.lastProgress) < QuietAfter
	return !starting && r.originals.serving[api] == ""
}

// How long a new object waits for other add-ons, if its original installs its own version. The waits
// are bounded, because those add-ons may need what the object installs, such as the pod network.
const (
	// arrivalWait lets the objects that are created together with it arrive.
	arrivalWait = 2 * time.Second
	// failedBuildWait is for an add-on that could not be built, and buildWait for one that is still being fetched.
	failedBuildWait = 30 * time.Second
	buildWait       = 2 * time.Minute
)

// AwaitAllBuilds returns, for a wait that began at since, until when it goes on for the content of an
// add-on that could install an original. The time is zero once none is left. The add-on is named
// once the wait has lasted long enough to be told.
func (h *Handle) AwaitAllBuilds(since time.Time) (until time.Time, installer object.Ref) {
	r := h.registry
	defer r.lock()()
	now := time.Now()
	if r.at(h.ref).parent == (object.Ref{}) && now.Before(since.Add(arrivalWait)) {
		return since.Add(arrivalWait), object.Ref{}
	}
	for _, ref := range r.order() {
		if ref == h.ref || !r.installs(ref) || (!r.unbuilt[ref] && !r.undeclared[ref]) {
			continue
		}
		deadline := since.Add(failedBuildWait)
		if r.undeclared[ref] {
			deadline = since.Add(buildWait)
		}
		node, _ := r.graph.Node(ref)
		if node.Tenant || !now.Before(deadline) || r.inherited(ref).Deleting || r.graph.Follows(ref, h.ref) || !r.inScope(ref) {
			continue
		}
		h.subscribe(onDeclaration(ref), onGraph)
		if r.undeclared[ref] && now.Before(since.Add(QuietAfter)) {
			return since.Add(QuietAfter), object.Ref{}
		}
		return deadline, ref
	}
	return time.Time{}, object.Ref{}
}
