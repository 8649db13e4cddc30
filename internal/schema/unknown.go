package schema

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/manifest"
)

// unknownField is a field of an object that a schema lacks.
type unknownField struct {
	parent map[string]any
	at     path
	// meant is the field that it is a near miss of, or "".
	meant string
}

func (u unknownField) String() string {
	if u.meant == "" {
		return "unknown field " + u.at.String()
	}
	return "unknown field " + u.at.String() + "; did you mean " + u.meant + "?"
}

// treatment is what becomes of an unknown field.
type treatment int

const (
	refuse treatment = iota
	send
	sendWithWarning
	dropWithWarning
)

// treat is the one rule for a field that Keelson's schema of the kind lacks. served is set for an API
// that Keelson serves, whose files may have fields that the original has retired or has added since.
func treat(served, clusterKnows, nearMiss bool) treatment {
	switch {
	case clusterKnows && served:
		return sendWithWarning
	case clusterKnows:
		return send
	case served && !nearMiss:
		return dropWithWarning
	}
	return refuse
}

// CheckFields returns the problems of o's unknown fields. Of a kind that is not known it checks the metadata.
func (c *Checker) CheckFields(o manifest.Object) manifest.Problems {
	r := &report{object: o}
	for _, field := range c.unknownFields(o) {
		switch treatment := c.treatmentOf(o.GroupVersionKind(), field); {
		case isSOPSMetadata(field):
			// Dropping this field and going on would replace live values with ciphertext.
			r.add(manifest.Error, field.at, "the object is encrypted with SOPS; decrypt it first")
		case treatment == refuse:
			r.add(manifest.Error, field.at, "%s", field)
		case treatment == sendWithWarning:
			r.add(manifest.Warning, field.at, "%s is applied, since its CRD has it, but Keelson does not act on it", field.at)
		case treatment == dropWithWarning:
			r.warnStrict(field.at, "%s is left out", field)
		}
	}
	r.problems.Sort()
	return r.problems
}

// DropUnknown removes the fields that CheckFields says are left out.
func (c *Checker) DropUnknown(o manifest.Object) {
	for _, field := range c.unknownFields(o) {
		if c.treatmentOf(o.GroupVersionKind(), field) == dropWithWarning && !isSOPSMetadata(field) {
			delete(field.parent, field.at.lastKey())
		}
	}
}

// CheckInCluster returns an error for each field of o that the cluster does not know. It leaves alone
// the kinds whose CRD Keelson or the manifests bring, since the cluster's may be about to be replaced.
// If other CRDs may change too, a field that is no near miss only gets a warning.
func (c *Checker) CheckInCluster(o manifest.Object, crdsMayChange bool) manifest.Problems {
	gvk := o.GroupVersionKind()
	k := c.kind(gvk.GroupKind())
	if k != nil && k.origin != builtIn {
		return nil
	}
	r, own := &report{object: o}, c.fieldShape(gvk)
	for _, field := range c.cluster.shape(gvk).unknownFields(o.Object) {
		switch {
		case k == nil && crdsMayChange && field.meant == "":
			r.warnStrict(field.at, "%s; the object is not applied until its CRD has the field", field)
		case k != nil && own.declares(field.at):
			r.add(manifest.Error, field.at, "unknown field %s: this cluster's Kubernetes %s does not have it", field.at, c.cluster.version)
		default:
			r.add(manifest.Error, field.at, "%s", field)
		}
	}
	r.problems.Sort()
	return r.problems
}

func isSOPSMetadata(field unknownField) bool {
	return len(field.at) == 1 && field.at.lastKey() == "sops"
}

func (c *Checker) unknownFields(o manifest.Object) []unknownField {
	return c.fieldShape(o.GroupVersionKind()).unknownFields(o.Object)
}

// anyObject is the shape of an object of which nothing is known.
var anyObject = sync.OnceValue(func() *shape {
	return &shape{fields: map[string]*shape{"metadata": goShapes{}.of(reflect.TypeFor[metav1.ObjectMeta]())}, others: anything()}
})

// fieldShape returns the shape that says which fields a kind has.
func (c *Checker) fieldShape(gvk schema.GroupVersionKind) *shape {
	if k := c.kind(gvk.GroupKind()); k != nil && k.versions[gvk.Version] != nil {
		return k.versions[gvk.Version].compiled()[0]
	}
	return anyObject()
}

func (c *Checker) treatmentOf(gvk schema.GroupVersionKind, field unknownField) treatment {
	k := c.kind(gvk.GroupKind())
	switch {
	case k == nil, k.origin == fromManifests:
		return treat(false, false, field.meant != "")
	case k.origin == servedByKeelson && c.given[gvk.GroupKind()] != nil:
		// The manifests bring the original's CRD, which the cluster is about to have.
		given := c.given[gvk.GroupKind()]().versions[gvk.Version]
		return treat(true, given != nil && given.compiled()[0].declares(field.at), field.meant != "")
	}
	return treat(k.origin == servedByKeelson, c.cluster.shape(gvk).declares(field.at), field.meant != "")
}

// unknownFields returns nothing for a nil shape. It passes over a key with a ${variable} that is not replaced yet.
func (s *shape) unknownFields(object map[string]any) []unknownField {
	if s == nil {
		return nil
	}
	var found collector
	s.walk(object, nil, &found)
	for i, field := range found {
		found[i].meant = s.meantBy(field.at, field.parent)
	}
	return slices.DeleteFunc(found, func(field unknownField) bool { return strings.Contains(field.at.lastKey(), "${") })
}

// along returns the shapes of the value at each prefix of at, from s itself, for as far as s has them.
func (s *shape) along(at path) []*shape {
	var shapes []*shape
	for i := 0; s != nil; i++ {
		shapes = append(shapes, s)
		if i == len(at) {
			break
		}
		key, isKey := at[i].(string)
		switch {
		case !isKey:
			s = s.items
		case s.fields[key] != nil:
			s = s.fields[key]
		default:
			s = s.others
		}
	}
	return shapes
}

// declares reports whether s names a field. Some CRDs allow any field, which says nothing for a misspelt one.
func (s *shape) declares(at path) bool {
	shapes := s.along(at)
	return len(shapes) > len(at) && shapes[len(at)-1].fields[at.lastKey()] != nil
}
