package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var identityKeys = []string{"apiVersion", "kind", "metadata"}

// objectsOf returns the objects of one document, and reports what is skipped or broken.
func (l *loader) objectsOf(doc document) []Object {
	candidates := []located{doc.located}
	if doc.isJSON && doc.lines.isList {
		candidates = doc.items()
	}
	switch {
	case len(candidates) == 0:
		return nil
	case isKustomizeConfig(doc.located):
		l.problems.Notef(doc.position(), "skipped: kustomize configuration is read only from a folder's kustomization.yaml; to build one, pass its folder")
		return nil
	case !slices.ContainsFunc(candidates, meantAsObject):
		l.problems.Notef(doc.position(), "skipped: not a Kubernetes object")
		return nil
	}
	l.problems = append(l.problems, doc.flaws...)
	var objects []Object
	for _, candidate := range candidates {
		objects = l.appendObjects(objects, candidate)
	}
	if doc.flaws.HasErrors() {
		return nil
	}
	return objects
}

func isKustomizeConfig(v located) bool {
	apiVersion, kind := v.field("apiVersion").text(), v.field("kind").text()
	if apiVersion == "" {
		// Flux has a Kustomization too, and that one has a spec.
		return (kind == "Kustomization" || kind == "Component") && v.field("spec").value == nil
	}
	return apiVersion == "builtin" || strings.HasPrefix(apiVersion, "kustomize.config.k8s.io/")
}

// meantAsObject tells an object, even a broken one, from other YAML. Skipping a broken one could prune its live twin.
func meantAsObject(v located) bool {
	present := 0
	for _, key := range identityKeys {
		if spelling(v, key) != "" {
			present++
		}
	}
	return present >= 2 || isList(v)
}

// spelling returns the key of v that equals key apart from case, or "".
func spelling(v located, key string) string {
	if _, exact := v.lines.child(key); exact {
		return key
	}
	for _, field := range v.lines.children {
		if strings.EqualFold(field.key, key) {
			return field.key
		}
	}
	return ""
}

func isList(v located) bool {
	_, hasItems := v.lines.child("items")
	return hasItems && strings.HasSuffix(v.field("kind").text(), "List")
}

// appendObjects appends v, or the items of v if it is a List.
func (l *loader) appendObjects(objects []Object, v located) []Object {
	fields, isMap := v.value.(map[string]any)
	switch {
	case l.halted:
	case !isMap:
		l.problems.Errorf(v.position(), "the list item is not a Kubernetes object")
	case isList(v) || fields["kind"] == "List":
		return l.appendItems(objects, v)
	case l.checkIdentity(v):
		if l.objectCount++; l.objectCount > maxObjects {
			l.halt(v.position(), errObjectCount)
			break
		}
		return append(objects, Object{Unstructured: &unstructured.Unstructured{Object: fields}, Position: v.position(), lines: v.lines})
	}
	return objects
}

func (l *loader) appendItems(objects []Object, list located) []Object {
	items := list.field("items")
	if !isList(list) || items.value != nil && !items.lines.isList {
		l.problems.Errorf(items.position(), "a List needs a list of objects under items")
	}
	if mark := list.field(partialField); mark.value == true {
		l.problems.Errorf(mark.position(), causePartial)
	}
	itemKind := strings.TrimSuffix(list.field("kind").text(), "List")
	for _, item := range items.items() {
		// The API server leaves the type out of the items of a typed list, such as a ConfigMapList.
		if fields, ok := item.value.(map[string]any); ok && itemKind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = list.field("apiVersion").value, itemKind
		}
		objects = l.appendObjects(objects, item)
	}
	return objects
}

// checkIdentity reports whether v has all that names an object.
func (l *loader) checkIdentity(v located) bool {
	before := len(l.problems)
	l.requireText(v, "", "kind")
	if l.requireText(v, "", "apiVersion") {
		apiVersion := v.field("apiVersion")
		if gv, err := schema.ParseGroupVersion(apiVersion.text()); err != nil || gv.Version == "" {
			l.problems.Errorf(apiVersion.position(), "apiVersion must be GROUP/VERSION, or v1")
		}
	}
	metadata := v.field("metadata")
	switch {
	case l.miscased(v, "metadata"):
	case metadata.field("name").value == nil && metadata.field("generateName").value != nil:
		l.problems.Errorf(metadata.field("generateName").position(), "an object with only generateName cannot be found again; give it a metadata.name")
	default:
		l.requireText(metadata, "metadata.", "name")
	}
	// A namespace of another type would read as none, and send the object elsewhere.
	if namespace := metadata.field("namespace"); namespace.value != nil && namespace.value != "" {
		l.requireText(metadata, "metadata.", "namespace")
	}
	return len(l.problems) == before
}

func (l *loader) requireText(parent located, prefix, key string) bool {
	field := parent.field(key)
	switch {
	case field.text() != "":
		return true
	case l.miscased(parent, key):
	case field.value == nil || field.value == "":
		l.problems.Errorf(field.position(), "the object has no %s%s", prefix, key)
	default:
		l.problems.Errorf(field.position(), "%s%s must be a string; quote it", prefix, key)
	}
	return false
}

func (l *loader) miscased(parent located, key string) bool {
	written := spelling(parent, key)
	if written == "" || written == key {
		return false
	}
	l.problems.Errorf(parent.field(written).position(), "%q must be spelled %q", written, key)
	return true
}
