package apply

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestDroppedFields(t *testing.T) {
	version := func(name string, storage bool, spec string) string {
		return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %s}}}}}", name, storage, spec)
	}
	v1 := func(spec string) string { return "versions: [" + version("v1", true, spec) + "]" }
	const (
		a, ab    = "properties: {a: {type: string}}", "properties: {a: {type: string}, b: {type: string}}"
		anything = "x-kubernetes-preserve-unknown-fields: true"
		standard = "properties: {a: {type: string}, b: {type: object, default: {}, properties: {c: {type: integer, default: 1}}}}"
	)
	inList := func(item string) string { return "properties: {l: {type: array, items: {type: object, " + item + "}}}" }
	newStorage := "versions: [" + version("v1", false, ab) + ", " + version("v2", true, a) + "]"
	for name, c := range map[string]struct {
		current, next, stored, want string
		lists                       bool
	}{
		"a new field":                      {v1(a), v1(ab), "a: x", "", false},
		"the same open schema":             {v1(anything), v1(anything), "z: x", "", false},
		"a dropped field":                  {v1(ab), v1(a), "a: x, b: x", "spec.b", true},
		"a dropped field that is not used": {v1(ab), v1(a), "a: x", "", true},
		"in a list":                        {v1(inList(ab)), v1(inList(a)), "l: [{a: x}, {b: x}]", "spec.l[1].b", true},
		"an open schema is closed":         {v1(anything), v1(a), "a: x, z: x", "spec.z", true},
		"a part of one is closed":          {v1(anything), v1(anything + ", properties: {z: {type: object}}"), "z: {k: x}", "spec.z.k", true},
		"a map becomes a struct":           {v1("additionalProperties: {type: string}"), v1(a), "z: x", "spec.z", true},
		"a closed schema is opened":        {v1(ab), v1(anything), "b: x", "", true},
		"only a default":                   {v1(standard), v1(a), "b: {c: 1}", "", true},
		"other than the default":           {v1(standard), v1(a), "b: {c: 2}", "spec.b", true},
		"a new storage version":            {v1(ab), newStorage, "b: x", "spec.b", true},
		"a webhook converts to it":         {v1(ab), "conversion: {strategy: Webhook}, " + newStorage, "b: x", "", false},
		"a version that stores nothing":    {v1(ab), "versions: [" + version("v1", true, ab) + ", " + version("v2", false, a) + "]", "b: x", "", false},
	} {
		current, _ := decodeCRD(manifest(t, crdKind, "spec: {"+c.current+"}, status: {storedVersions: [v1]}"))
		next, _ := decodeCRD(manifest(t, crdKind, "spec: {"+c.next+"}"))
		changes, got := narrowings(current, next), ""
		for _, change := range changes {
			got += change.droppedField(manifest(t, "X", "metadata: {name: x}, spec: {"+c.stored+"}").Object)
		}
		if got != c.want || (len(changes) > 0) != c.lists {
			t.Errorf("%s: drops %q after %d lists, want %q", name, got, len(changes), c.want)
		}
	}
}

func TestACRDKeepsAStoredField(t *testing.T) {
	e := newEnv(t)
	crd := e.apply(crdKind, definition("NAMESPACE.test", "Monitor", "Namespaced", "properties: {old: {type: string}, new: {type: string}}"))
	monitor := e.create("NAMESPACE.test/v1/Monitor", "metadata: {name: m}, spec: {new: precious}")
	e.apply(crdKind, definition("NAMESPACE.test", "Monitor", "Namespaced", "properties: {new: {type: string}}"))

	older, applier := e.manifest(crdKind, definition("NAMESPACE.test", "Monitor", "Namespaced", "properties: {old: {type: string}}")), e.applier()
	_, err := applier.Apply(t.Context(), older, Options{})
	want := DataLossError{Ref: crd, Loss: Loss{Type: LossField, Object: monitor, Field: "spec.new"}}
	if refused := DataLosses(err); !errors.Is(err, ErrDataLoss) || *refused[0] != want || !strings.Contains(fmt.Sprint(e.get(crd).Object["spec"]), "new:") {
		t.Fatalf("got %v, want %v", err, &want)
	}
	applier.AllowDataLoss = func(ref object.Ref) bool { return ref == crd }
	_, err = applier.Apply(t.Context(), older, Options{})
	must.Succeed(t, err)
}
