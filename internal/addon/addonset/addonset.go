// Package addonset serves AddonSet, the record of a folder that `keelson apply` stored.
package addonset

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/content"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// APIName selects this API, which every command that writes needs.
	APIName = "addonset"

	manifestsFormat = 1
)

// Kind is AddonSet's.
var Kind = keelsonv1.SchemeGroupVersion.WithKind(keelsonv1.AddonSetKind)

// Ref names a set.
func Ref(name string) object.Ref { return object.NewRef(Kind.GroupKind(), "", name) }

// manifests is the stored content of a revision.
type manifests struct {
	Format  int              `json:"format"`
	Objects []*object.Object `json:"objects"`
}

// encode gives the same bytes for the same objects, however the files spell and order them.
func encode(objects []*object.Object) ([]byte, error) {
	sorted := slices.SortedFunc(slices.Values(objects), func(a, b *object.Object) int { return object.Compare(a.Ref(), b.Ref()) })
	data, err := json.Marshal(manifests{Format: manifestsFormat, Objects: sorted})
	if len(data) > content.MaxSize {
		return nil, fmt.Errorf("the manifests take %d MiB, over the limit of %d MiB; split them into several sets", len(data)>>20, content.MaxSize>>20)
	}
	return data, err
}

func decode(data []byte) ([]*object.Object, error) {
	var stored manifests
	err := format.Record{Name: "the stored content", Version: manifestsFormat, Repair: "delete the set's Secrets in " + keelsonv1.SystemNamespace + " and apply again"}.Decode(data, &stored)
	return stored.Objects, err
}

// Frontend translates AddonSets.
type Frontend struct{}

// API implements addon.Frontend.
func (Frontend) API() addon.API {
	return addon.API{Name: APIName, Kind: Kind, Finalizer: keelsonv1.Finalizer}
}

// Build implements addon.Frontend.
func (Frontend) Build(ctx context.Context, o *object.Object, env addon.Env) (*addon.Unit, error) {
	var set keelsonv1.AddonSet
	if err := o.Decode(&set); err != nil {
		return nil, fault.Stall(err)
	}
	if err := checkRemovable(ctx, &set, env); err != nil {
		return nil, err
	}
	consent, left := consentOf(&set, time.Now())
	return &addon.Unit{
		Consent: consent, Recheck: left, Memo: removalChecked(set.DeletionTimestamp != nil),
		Content: &addon.ObjectSet{
			Revision: set.Spec.Revision,
			Load: func(ctx context.Context) ([]*object.Object, error) {
				data, err := env.Content(ctx, content.Name(set.Name, set.Spec.Revision))
				if err != nil {
					return nil, err
				}
				objects, err := decode(data)
				if err != nil {
					return nil, err
				}
				return objects, decrypt(ctx, env, objects)
			},
			// The stored objects have their namespaces, so one without is of a cluster-scoped kind.
			Owner:     apply.SetOwner(o.Ref()),
			Policy:    Policy(Taken(&set)),
			Inventory: refsOf(set.Status.Inventory), Applied: set.Status.Revision,
			Prune:         addon.PrunePolicy{Mode: addon.PruneIf(set.Spec.Prune), Delete: refsOf(set.Spec.Delete)},
			SkipReadiness: set.Spec.SkipReadiness, LeaveOut: set.Spec.LeaveOut,
		},
	}, requireRevision(&set)
}

// Policy lets other AddonSets have a set's objects too, and takes the given ones from them.
func Policy(take []object.Ref) func(ref object.Ref, desired, live *object.Object) addon.ObjectPolicy {
	taken := sets.New(take...)
	return func(ref object.Ref, _, _ *object.Object) addon.ObjectPolicy {
		if taken.Has(ref) {
			return addon.ObjectPolicy{OnConflict: addon.Take}
		}
		return addon.ObjectPolicy{OnConflict: addon.Share}
	}
}

// removalChecked is a set's Memo, so that checkRemovable reads the content only once.
type removalChecked bool

// checkRemovable refuses to remove a set whose content cannot be read. Removal goes by the inventory,
// and would not notice. A set whose content is missing may be removed.
func checkRemovable(ctx context.Context, set *keelsonv1.AddonSet, env addon.Env) error {
	if set.DeletionTimestamp == nil || env.Previous() == removalChecked(true) {
		return nil
	}
	data, err := env.Content(ctx, content.Name(set.Name, set.Spec.Revision))
	if err == nil {
		_, err = decode(data)
	}
	if format.IsUnreadable(err) {
		return err
	}
	return nil
}

func requireRevision(set *keelsonv1.AddonSet) error {
	if set.Spec.Revision == "" {
		return fault.Stallf("it has no revision; an AddonSet is made by keelson apply")
	}
	return nil
}

// Report implements addon.Frontend.
func (Frontend) Report(o *object.Object, _ *addon.Unit, outcome addon.Outcome) (addon.Report, error) {
	if format.CheckAddon(o) != nil {
		return outcome.ConditionsOnly(o), nil //nolint:nilerr // The outcome has that error.
	}
	var set keelsonv1.AddonSet
	if err := o.Decode(&set); err != nil {
		return addon.Report{}, err
	}
	status := set.Status
	status.ObservedGeneration = set.Generation
	if outcome.Set != nil {
		status.Inventory, status.Revision = entriesOf(outcome.Set.Inventory), outcome.Set.Applied
	}
	outcome.SetConditions(&status.Conditions, set.Generation)
	return addon.Report{Status: status}, nil
}

func refsOf(entries []keelsonv1.InventoryEntry) []object.Ref {
	var refs []object.Ref
	for _, entry := range entries {
		refs = append(refs, object.Ref(entry))
	}
	return refs
}

func entriesOf(refs []object.Ref) []keelsonv1.InventoryEntry {
	var entries []keelsonv1.InventoryEntry
	for _, ref := range refs {
		entries = append(entries, keelsonv1.InventoryEntry(ref))
	}
	return entries
}
