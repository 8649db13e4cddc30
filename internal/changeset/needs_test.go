package changeset_test

import (
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/apply"
	cs "github.com/keelson-dev/keelson/internal/changeset"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestNeedOf(t *testing.T) {
	parse := func(text string) *object.Object {
		u := &unstructured.Unstructured{}
		if err := u.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return object.FromUnstructured(u)
	}
	namespace := parse(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ns"}}`)
	crd := parse(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
		"spec": {"group": "example.com", "names": {"kind": "Widget"}}}`)
	kind := schema.GroupKind{Group: "example.com", Kind: "Widget"}
	widget := object.NewRef(kind, "elsewhere", "w")
	claims := []object.Ref{configMap, widget}
	for name, c := range map[string]struct {
		live *object.Object
		user cs.User
		want *apply.Need
	}{
		"a plain object":                {wanted, cs.User{Ref: self, Claims: []object.Ref{widget}}, nil},
		"it has become a hook":          {wanted, cs.User{Ref: self, Unmarked: cs.Unmarked{Hooks: claims}}, &apply.Need{Object: configMap, By: self}},
		"a CRD of a crds folder":        {crd, cs.User{Ref: self, Unmarked: cs.Unmarked{Kinds: []schema.GroupKind{kind}}}, &apply.Need{Object: crd.Ref(), By: self}},
		"a CRD of a wanted object":      {crd, cs.User{Ref: self, Claims: claims}, &apply.Need{Object: widget, By: self}},
		"a Namespace of one":            {namespace, cs.User{Ref: self, Claims: claims}, &apply.Need{Object: configMap, By: self}},
		"a Namespace of none":           {namespace, cs.User{Ref: self, Claims: []object.Ref{widget}}, nil},
		"wanted by an add-on within it": {namespace, cs.User{Ref: other, Claims: claims}, nil},
	} {
		if got := cs.NeedOf(c.live, slices.Values([]cs.User{c.user})); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
