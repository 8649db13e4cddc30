package engine

import (
	"encoding/json"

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

// AnnotatedInventory returns nil for a record that cannot be read. The next apply then writes a new one.
func AnnotatedInventory(o *object.Object) []object.Ref {
	var record annotatedInventory
	if json.Unmarshal([]byte(o.Annotations[inventoryAnnotation]), &record) != nil || record.Version != inventoryVersion {
		return nil
	}
	return record.Objects
}

// AnnotateInventory returns the Annotations of a Report that stores an inventory.
func AnnotateInventory(refs []object.Ref) (map[string]string, error) {
	if len(refs) == 0 {
		return map[string]string{inventoryAnnotation: ""}, nil
	}
	data, err := json.Marshal(annotatedInventory{inventoryVersion, refs})
	return map[string]string{inventoryAnnotation: string(data)}, err
}
