package manifest

import (
	"errors"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/filters/imagetag"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// SetImages makes kustomize's image changes, in the places where kustomize makes them. Kustomize itself
// fails on a custom resource that has a field of the same name and another shape.
func SetImages(objects []*unstructured.Unstructured, images []types.Image) error {
	for _, image := range images {
		if _, err := regexp.Compile(image.Name); err != nil { // Kustomize's filter would panic.
			return fmt.Errorf("images: %q is not the name of an image", image.Name)
		}
		var errs []error
		for _, o := range objects {
			if o.GetKind() == "CustomResourceDefinition" {
				continue
			}
			for _, container := range containersIn(o.Object) {
				errs = append(errs, setImage(container, "image", image))
			}
			for _, pod := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
				volumes, _, _ := unstructured.NestedFieldNoCopy(o.Object, append(pod, "volumes")...)
				for _, volume := range mapsIn(volumes) {
					source, _ := volume["image"].(map[string]any)
					errs = append(errs, setImage(source, "reference", image))
				}
			}
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}

func containersIn(value any) (containers []map[string]any) {
	switch value := value.(type) {
	case map[string]any:
		containers = append(mapsIn(value["containers"]), mapsIn(value["initContainers"])...)
		for _, child := range value {
			containers = append(containers, containersIn(child)...)
		}
	case []any:
		for _, item := range value {
			containers = append(containers, containersIn(item)...)
		}
	}
	return containers
}

func mapsIn(list any) (found []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap {
			found = append(found, fields)
		}
	}
	return found
}

func setImage(fields map[string]any, key string, image types.Image) error {
	reference, isText := fields[key].(string)
	if !isText {
		return nil
	}
	node := kyaml.NewMapRNode(&map[string]string{key: reference})
	if _, err := (imagetag.Filter{ImageTag: image, FsSlice: types.FsSlice{{Path: key}}}).Filter([]*kyaml.RNode{node}); err != nil {
		return err
	}
	fields[key] = kyaml.GetValue(node.Field(key).Value)
	return nil
}
