package installation_test

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	frontend "github.com/keelson-dev/keelson/internal/addon/installation"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

// unreadable has only the add-on's own object, which is enough to tell its inventory and its marks.
type unreadable struct {
	addon.Env
	stored *object.Object
}

func (e unreadable) Stored(context.Context) (*object.Object, error) { return e.stored, nil }

func (unreadable) Get(context.Context, object.Ref) (*object.Object, error) {
	return nil, errors.New("unreadable")
}

func (e unreadable) Live(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return e.Get(ctx, ref)
}

func setOf(t *testing.T, f addon.Frontend, annotations map[string]string) *addon.ObjectSet {
	o := object.FromMetadata(f.API().Kind, metav1.ObjectMeta{Name: "default", Annotations: annotations})
	unit, _ := f.Build(t.Context(), o, unreadable{stored: o})
	return unit.Objects()
}

func TestAPolicyListedUnderCalicosAPIIsTheStoredOne(t *testing.T) {
	policy := func(group string) []object.Ref {
		return []object.Ref{object.NewRef(schema.GroupKind{Group: group, Kind: "NetworkPolicy"}, "calico-system", "calico-system.default-deny")}
	}
	annotations, err := addon.AnnotateInventory(policy("projectcalico.org"))
	must.Succeed(t, err)
	if diff := cmp.Diff(policy("crd.projectcalico.org"), setOf(t, &frontend.Frontend{}, annotations).Inventory); diff != "" {
		t.Error(diff)
	}
}

func TestACompanionInheritsOnlyItsOwnObjects(t *testing.T) {
	for _, f := range new(frontend.Frontend).WithCompanions()[1:] {
		for _, component := range []string{"Installation", "APIServer", "Goldmane", "Whisker"} {
			live := &metav1.ObjectMeta{Labels: map[string]string{
				"app.kubernetes.io/managed-by": "tigera-operator", "app.kubernetes.io/component": component + ".operator.tigera.io",
			}}
			if kind := f.API().Kind.Kind; setOf(t, f, nil).Owner.Owns(live) != (kind == component) {
				t.Errorf("%s is wrong about an object of %s", kind, component)
			}
		}
	}
}
