package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// AnnotationReleases on an add-on says where it may have releases. It is written before a release is, so that
	// none is lost when the spec names another. Records are never searched for, since anyone may write one.
	AnnotationReleases = "keelson.dev/releases"
	locationsFormat    = 1
)

type locations struct {
	Format   int        `json:"format"`
	Releases []location `json:"releases"`
}

type location struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Storage   string `json:"storageNamespace"`
	// Own is set for a release that the add-on installed, although its records do not say so.
	Own bool `json:"own,omitempty"`
}

func (i Identity) location() location {
	return location{Name: i.Name, Namespace: i.Namespace, Storage: i.Storage()}
}

func (l location) names(id Identity) bool {
	l.Own = false
	return l == id.location()
}

// IsOnlyReleaseIn reports whether an add-on's annotations list this release, and no other.
func (i Identity) IsOnlyReleaseIn(annotations map[string]string) bool {
	var stored locations
	err := format.Record{Version: locationsFormat}.Decode([]byte(annotations[AnnotationReleases]), &stored)
	return err == nil && len(stored.Releases) == 1 && stored.Releases[0].names(i)
}

// Installed is a release that an add-on has, or asks for.
type Installed struct {
	Identity
	// Record is nil if there is none.
	Record *Record
	// Own says that the add-on installed or adopted it.
	Own bool

	// listedOwn says that AnnotationReleases has said so already.
	listedOwn bool
}

func (i Installed) String() string {
	if i.Storage() != i.Namespace {
		return fmt.Sprintf("%s for namespace %s", i.Ref(), i.Namespace)
	}
	return i.Ref().String()
}

// CheckUninstall returns the guard's refusals for uninstalling the release, less the objects that stay.
func (i Installed) CheckUninstall(ctx context.Context, pruner apply.Pruner, staying []object.Ref) error {
	pruner.Owner, pruner.DeletedWith = i.Owner(), object.Without(i.Record.Holds(), staying)
	return pruner.Check(ctx, pruner.DeletedWith)
}

// Releases are all that an add-on has.
type Releases struct {
	// Current is the one that the spec names.
	Current Installed
	// Replaced are the add-on's own releases under other names or namespaces.
	Replaced []Installed
}

// Holds lists every object that the add-on's own releases may have put in the cluster.
func (r Releases) Holds() (holds []object.Ref) {
	if r.Current.Own {
		holds = r.Current.Record.Holds()
	}
	for _, old := range r.Replaced {
		holds = object.Union(holds, old.Record.Holds())
	}
	return holds
}

// FormerOwners returns the marks of the replaced releases.
func (r Releases) FormerOwners() (owners []apply.Owner) {
	for _, old := range r.Replaced {
		owners = append(owners, old.Owner())
	}
	return owners
}

// Annotation returns the value that AnnotationReleases must have before the next step.
func (r Releases) Annotation(addon object.Ref, spec *Spec) string {
	list := locations{Format: locationsFormat}
	for _, each := range append([]Installed{r.Current}, r.Replaced...) {
		if slices.ContainsFunc(list.Releases, func(l location) bool { return l.names(each.Identity) }) {
			continue
		}
		l := each.location()
		l.Own = each.Own && (each.listedOwn || !each.Record.madeBy(addon, spec))
		list.Releases = append(list.Releases, l)
	}
	text, _ := json.Marshal(list) // It holds nothing that can fail.
	return string(text)
}

// madeBy reports whether the records themselves say that the add-on installed or adopted the release.
func (r *Record) madeBy(addon object.Ref, spec *Spec) bool {
	switch {
	case r.Note.Foreign:
		return false
	case r.Note.Addon != "":
		return r.Note.Addon == addon.ID()
	}
	return r.addon == addon.ID() || (spec.OriginLabel != "" && r.labels[spec.OriginLabel] != "")
}

// finder reads the releases of one add-on.
type finder struct {
	view   *cluster.View
	addon  object.Ref
	spec   *Spec
	listed []location
}

// installed judges whose release a record is.
func (f finder) installed(id Identity, record *Record) Installed {
	found := Installed{Identity: id, Record: record}
	if record == nil || (record.Note.Addon != "" && record.Note.Addon != f.addon.ID()) {
		return found
	}
	recorded := f.spec.Recorded != nil && f.spec.Recorded.location().names(id) && !record.Note.Foreign
	found.listedOwn = slices.ContainsFunc(f.listed, func(l location) bool { return l.Own && l.names(id) })
	found.Own = recorded || found.listedOwn || record.madeBy(f.addon, f.spec)
	return found
}

// Find reads an add-on's releases. annotations are those of its stored object.
func (r *Reader) Find(ctx context.Context, view *cluster.View, addon object.Ref, annotations map[string]string, spec *Spec) (Releases, error) {
	var stored locations
	if text, has := annotations[AnnotationReleases]; has {
		record := format.Record{Name: "annotation " + AnnotationReleases, Version: locationsFormat, Repair: "remove it"}
		if err := record.Decode([]byte(text), &stored); err != nil {
			return Releases{}, err
		}
	}
	f := finder{view: view, addon: addon, spec: spec, listed: stored.Releases}
	places := append([]location{spec.location()}, stored.Releases...)
	if spec.Recorded != nil {
		places = append(places, spec.Recorded.location())
	}
	found, seen := Releases{Current: Installed{Identity: spec.Identity}}, map[object.Ref]bool{}
	for i, place := range places {
		id, reader := spec.Identity, r
		if i > 0 {
			id.Name, id.Namespace, id.StorageNamespace, reader = place.Name, place.Namespace, place.Storage, new(Reader)
		}
		if seen[id.Ref()] {
			continue
		}
		seen[id.Ref()] = true
		if i > 0 { // An account learns nothing of a namespace in which it may not look for releases.
			if err := view.Cluster().Permit(ctx, "list", object.NewRef(id.records().Kind, id.Storage(), "")); apierrors.IsForbidden(err) {
				continue
			} else if err != nil {
				return Releases{}, err
			}
		}
		here, archived, err := f.read(ctx, reader, id)
		if err != nil {
			return Releases{}, err
		}
		switch {
		case i == 0 && (!here.Own || here.Namespace == spec.Namespace):
			here.Identity = spec.Identity
			found.Current = here
		case here.Own:
			found.Replaced = append(found.Replaced, here)
		}
		found.Replaced = append(found.Replaced, archived...)
	}
	return found, nil
}

// read returns the release whose records have a name, whichever namespace it is for, and the add-on's
// own releases that archiveReplaced has set aside there.
func (f finder) read(ctx context.Context, reader *Reader, id Identity) (here Installed, archived []Installed, err error) {
	stored, err := id.stored(ctx, f.view)
	if err != nil {
		return here, nil, err
	}
	place := func(id Identity, record *Record) Installed {
		if !record.Uninstalled() && record.Namespace != id.Namespace {
			id.StorageNamespace, id.Namespace = id.Storage(), record.Namespace
		}
		return f.installed(id, record)
	}
	for _, o := range stored {
		if !strings.HasPrefix(o.Name, archivePrefix) {
			continue
		}
		id := id
		id.archive = o.Name
		record, err := new(Reader).Read(ctx, f.view, id)
		if err != nil {
			return here, nil, err
		}
		if old := place(id, record); old.Own {
			archived = append(archived, old)
		}
	}
	record, err := reader.Read(ctx, f.view, id)
	return place(id, record), archived, err
}

// Strays lists the namespaces in which the add-on has left a release of the same name that AnnotationReleases
// does not list, as Keelson did before it had that annotation.
func (r Releases) Strays(ctx context.Context, view *cluster.View, addon object.Ref) (namespaces []string) {
	namesakes, _ := view.Group(ctx, r.Current.records(), r.Current.Name) // Find has read the same.
	for _, stored := range namesakes {
		here := func(known Installed) bool { return known.Storage() == stored.Namespace }
		if here(r.Current) || slices.ContainsFunc(r.Replaced, here) || stored.Labels["status"] != common.StatusDeployed.String() {
			continue
		}
		if note, _ := readNote(stored.Annotations); note.Addon == addon.ID() {
			namespaces = append(namespaces, stored.Namespace)
		}
	}
	return namespaces
}
