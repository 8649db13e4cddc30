package format

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Annotation on an add-on's object is the version of all its state that has no version of its own: its
// status, the marks on its objects, its Jobs and its certificates. Without it the version is 1.
const Annotation = "keelson.dev/format"

// CheckAddon refuses an add-on whose state this Keelson cannot read.
func CheckAddon(o metav1.Object) error {
	version, marked := o.GetAnnotations()[Annotation]
	if !marked {
		return nil
	}
	return Record{Name: "its state (annotation " + Annotation + ")", Version: 1, Repair: "remove the annotation"}.CheckVersion(version)
}

// CheckUpdate is CheckAddon for a command that replaces an object's spec. It also refuses a spec with
// fields that the type Spec lacks, which the update would drop.
func CheckUpdate[Spec any](u *unstructured.Unstructured) error {
	if err := CheckAddon(u); err != nil {
		return err
	}
	spec, _ := u.Object["spec"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(spec, new(Spec), true); err != nil {
		return later("its spec has fields that a later Keelson wrote (%v); upgrade Keelson, or remove them", err)
	}
	return nil
}
