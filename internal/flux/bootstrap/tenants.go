package bootstrap

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
)

// IsPlatforms reports whether a source that looks like a tenant's has the platform's own files: those of the
// checkout's branch, or of one of the sources that the sets above it were built from.
func (s *Sources) IsPlatforms(source *object.Object, above []*object.Object) bool {
	u := source.ToUnstructured()
	address, _, _ := unstructured.NestedString(u.Object, "spec", "url")
	if kindOf(source.Ref()).Git && s.checkout != nil && s.checkout.IsOf(address) && slices.Contains(s.checkout.Branches, branchOf(u)) {
		return true
	}
	origin := func(o *object.Object) []any {
		spec, _ := o.ToUnstructured().Object["spec"].(map[string]any)
		return []any{spec["url"], spec["ref"]}
	}
	return slices.ContainsFunc(above, func(other *object.Object) bool {
		return TakesFolder(other.Ref()) && reflect.DeepEqual(origin(other), origin(source))
	})
}
