package apply

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
)

// Differs reports whether the live object may have drifted from u. It makes no request, and
// overlooks what servers do to every object: defaults, dropped empty values, rewritten quantities.
func Differs(u *unstructured.Unstructured, live *object.Object) bool {
	if live == nil {
		return true
	}
	want := u.DeepCopy()
	object.FoldStringData(want)
	delete(want.Object, "status")
	unstructured.RemoveNestedField(want.Object, "metadata", "creationTimestamp")
	comparison := comparison{edited: slices.ContainsFunc(live.Managers, isEditor)}
	return !comparison.holds(want.Object, live.ToUnstructured().Object)
}

type comparison struct {
	// edited is set once a person has touched the object. Until then, what it has beyond the
	// manifest comes from the server or a controller.
	edited bool
}

// holds reports whether have has everything that want asks for.
func (c comparison) holds(want, have any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := have.(map[string]any)
		isPort := want["port"] != nil || want["containerPort"] != nil
		if isPort && !c.holds(keyPart(want, "protocol"), keyPart(fields, "protocol")) {
			return false
		}
		for key, value := range want {
			if !c.holds(value, fields[key]) || (fields[key] == nil && displaced(value, want, fields)) {
				return false
			}
		}
		return true
	case []any:
		items, _ := have.([]any)
		if c.edited && len(items) != len(want) {
			return false
		}
		return !slices.ContainsFunc(want, func(wanted any) bool {
			at := slices.IndexFunc(items, func(item any) bool { return c.holds(wanted, item) })
			items = items[at+1:]
			return at < 0
		})
	}
	if want == have || (want == "" && !c.edited) {
		return true
	}
	if have == nil {
		return want == "" || want == false || want == int64(0)
	}
	wanted, wantErr := resource.ParseQuantity(fmt.Sprint(want))
	had, haveErr := resource.ParseQuantity(fmt.Sprint(have))
	// Only a canonical spelling can be the server's own: "1.10" against "1.1" is an edit.
	return wantErr == nil && haveErr == nil && wanted.Cmp(had) == 0 && had.String() == fmt.Sprint(have)
}

// displaced reports whether an empty map that is gone, such as a volume's emptyDir, has had another put beside it.
func displaced(gone any, want, have map[string]any) bool {
	if _, isMap := gone.(map[string]any); !isMap {
		return false
	}
	for key, value := range have {
		if fields, _ := value.(map[string]any); len(fields) > 0 && want[key] == nil {
			return true
		}
	}
	return false
}
