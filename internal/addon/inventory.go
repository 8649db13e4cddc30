package addon

import (
	"encoding/json"

	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// An API whose original CRD would drop a field of the status keeps its inventory in an annotation.
const (
	inventoryAnnotation = "keelson.dev/inventory"
	inventoryVersion    = 1
)

type annotatedInventory struct {
	Version int          `json:"version"`
	Objects []object.Ref `json:"objects"`
}

// AnnotatedInventory returns the inventory that an object's annotation holds, if it has one.
func AnnotatedInventory(o *object.Object) ([]object.Ref, error) {
	text := o.Annotations[inventoryAnnotation]
	if text == "" {
		return nil, nil
	}
	var inventory annotatedInventory
	err := format.Record{
		Name: "annotation " + inventoryAnnotation, Version: inventoryVersion,
		Repair: "remove it, and delete by hand any objects that the add-on no longer needs",
	}.Decode([]byte(text), &inventory)
	return inventory.Objects, err
}

// AnnotateInventory returns the Annotations of a Report that stores an inventory.
func AnnotateInventory(refs []object.Ref) (map[string]string, error) {
	if len(refs) == 0 {
		return map[string]string{inventoryAnnotation: ""}, nil
	}
	data, err := json.Marshal(annotatedInventory{inventoryVersion, refs})
	return map[string]string{inventoryAnnotation: string(data)}, err
}
