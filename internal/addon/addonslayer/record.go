package addonslayer

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// annotationRecord holds what kraan's status has no field for.
	annotationRecord = "keelson.dev/layer-record"
	recordFormat     = 1
	// maxInventory bounds the names of one revision's objects. The record holds those of two while
	// one replaces the other, and an object's annotations may take 256 KiB in all.
	maxInventory = 96 << 10
)

// record is Keelson's own state of a layer.
type record struct {
	Format int `json:"format"`
	// Inventory lists "namespace/name" by kind, and Applied is the content last applied in full.
	Inventory map[string][]string `json:"inventory,omitempty"`
	Applied   string              `json:"applied,omitempty"`
	// Attempt identifies the pruning or applying that the timeout runs for.
	Attempt string `json:"attempt,omitempty"`
	// Stalled identifies the generation and revision that failed for good.
	Stalled string `json:"stalled,omitempty"`
}

// readRecord returns a record of format 0 for a layer that has none.
func readRecord(layer *kraan.AddonsLayer) (record, error) {
	var r record
	text := layer.Annotations[annotationRecord]
	if text == "" {
		return r, nil
	}
	err := format.Record{
		Name: "annotation " + annotationRecord, Version: recordFormat,
		Repair: "remove it to have it rebuilt from the layer's HelmReleases and HelmRepositories",
	}.Decode([]byte(text), &r)
	return r, err
}

func (r record) String() string {
	r.Format = recordFormat
	data, _ := json.Marshal(r) // It holds only strings.
	return string(data)
}

func (r record) refs() []object.Ref {
	var refs []object.Ref
	for kind, keys := range r.Inventory {
		for _, key := range keys {
			namespace, name, _ := strings.Cut(key, "/")
			refs = append(refs, object.NewRef(schema.ParseGroupKind(kind), namespace, name))
		}
	}
	return refs
}

func inventoryOf(refs []object.Ref) map[string][]string {
	inventory := map[string][]string{}
	for _, ref := range object.Union(refs) {
		kind := ref.GroupKind().String()
		inventory[kind] = append(inventory[kind], ref.Namespace+"/"+ref.Name)
	}
	return inventory
}

// recall reads the record. A layer without one has what refers to it, and is taken over from kraan
// if that has worked on it.
func (b *build) recall(ctx context.Context) (err error) {
	layer := b.layer
	if b.record, err = readRecord(layer); err != nil {
		return err
	}
	inherited := false
	if b.record.Format == 0 && layer.UID != "" {
		owned, err := b.findOwned(ctx)
		if err != nil {
			return err
		}
		b.record.Inventory, inherited = inventoryOf(owned), len(owned) > 0 || layer.Status.State != ""
		b.settings[annotationRecord] = b.record.String()
	}
	if layer.Annotations[kraan.AnnotationKinds] == "" {
		kinds := kraan.KindsAll
		// Content that this process has applied in full shows that only the annotations were lost.
		if inherited && (b.content == nil || b.content.recipe.kinds != kraan.KindsAll) {
			kinds = kraan.KindsKraan
		}
		b.settings[kraan.AnnotationKinds] = kinds
		metav1.SetMetaDataAnnotation(&layer.ObjectMeta, kraan.AnnotationKinds, kinds)
	}
	return nil
}

func (b *build) findOwned(ctx context.Context) ([]object.Ref, error) {
	var owned []object.Ref
	for _, kind := range []schema.GroupVersionKind{fluxapi.HelmRelease, fluxapi.HelmRepository} {
		all, err := b.env.List(ctx, cluster.Query{Kind: kind.GroupKind()})
		if err != nil {
			return nil, err
		}
		owned = append(owned, object.Refs(slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool { return layerOf(o) != b.layer.Name }))...)
	}
	return owned, nil
}
