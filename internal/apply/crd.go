package apply

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// checkCRD refuses a CRD that drops a version in which objects may still be stored, and, without
// consent, one that drops a field that a stored object has.
func (a Applier) checkCRD(ctx context.Context, u *unstructured.Unstructured) error {
	ref := object.RefOf(u)
	next, isCRD := decodeCRD(u)
	if !isCRD || len(next.Spec.Versions) == 0 {
		return nil
	}
	live, err := a.Cluster.Unimpersonated().Fetch(ctx, ref, "")
	if live == nil {
		return err
	}
	current, _ := decodeCRD(live)
	dropped := slices.DeleteFunc(slices.Clone(current.Status.StoredVersions), func(name string) bool { return versionOf(next, name) != nil })
	if len(dropped) > 0 {
		return fault.Stallf("%s would drop version %s, in which objects may still be stored; "+
			"migrate them to a version that stays, then remove the old one from the CRD's status.storedVersions", ref, strings.Join(dropped, ", "))
	}
	if a.hasConsent(u) || expendable(live) {
		return nil
	}
	for _, change := range narrowings(current, next) {
		resource := schema.ParseGroupResource(ref.Name).WithVersion(change.version)
		for stored, err := range listObjects(ctx, a.Cluster.Unimpersonated(), resource) {
			if err != nil {
				return fmt.Errorf("check whether objects of %s would lose fields: %w", ref, err)
			}
			if field := change.droppedField(stored.Object); field != "" {
				return fault.Stall(&DataLossError{Ref: ref, Loss: Loss{Type: LossField, Object: object.RefOf(stored), Field: field}})
			}
		}
	}
	return nil
}

func decodeCRD(u *unstructured.Unstructured) (*apiextensionsv1.CustomResourceDefinition, bool) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	return crd, object.RefOf(u).GroupKind() == object.CRD && runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, crd) == nil
}

func versionOf(crd *apiextensionsv1.CustomResourceDefinition, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	at := slices.IndexFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool { return version.Name == name })
	if at < 0 {
		return nil
	}
	return &crd.Spec.Versions[at]
}

// structuralOf returns nil for a version that is absent, or has no schema that the server would take.
func structuralOf(version *apiextensionsv1.CustomResourceDefinitionVersion) *structuralschema.Structural {
	var internal apiextensions.JSONSchemaProps
	if version == nil || version.Schema == nil || version.Schema.OpenAPIV3Schema == nil ||
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &internal, nil) != nil {
		return nil
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil
	}
	return structural
}

// readSchema returns nil for a kind that has no CRD, or whose CRD may not be read.
func readSchema(ctx context.Context, c *cluster.Cluster, kind schema.GroupVersionKind) (*structuralschema.Structural, error) {
	resource, served := servedResource(c, kind.GroupKind())
	if !served || !graph.IsCustom(kind.Group) {
		return nil, nil
	}
	live, err := c.Fetch(ctx, object.NewRef(object.CRD, "", resource.GroupResource().String()), "")
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if live == nil {
		return nil, err
	}
	crd, _ := decodeCRD(live)
	return structuralOf(versionOf(crd, kind.Version)), nil
}

// narrowing is a new schema that may lack fields of the objects, as they are read in one version.
type narrowing struct {
	version  string
	from, to *structuralschema.Structural
}

// narrowings compares the schemas by which the server prunes what is stored: that of each stored
// version, and that of the new storage version unless a webhook converts to it.
func narrowings(current, next *apiextensionsv1.CustomResourceDefinition) []narrowing {
	converts := func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
	}
	var found []narrowing
	for _, served := range current.Spec.Versions {
		if !served.Served || next.Spec.PreserveUnknownFields {
			continue
		}
		from := structuralOf(&served)
		for _, target := range next.Spec.Versions {
			stores := target.Storage || slices.Contains(current.Status.StoredVersions, target.Name)
			same := target.Name == served.Name
			if !stores || (!same && (!target.Storage || converts(next) || (converts(current) && versionOf(current, target.Name) != nil))) {
				continue
			}
			if to := structuralOf(&target); to != nil && narrows(from, to) {
				found = append(found, narrowing{version: served.Name, from: from, to: to})
			}
		}
	}
	return found
}

// narrows reports whether a schema may prune something that from keeps. It saves most updates the list of objects.
func narrows(from, to *structuralschema.Structural) bool {
	switch {
	case from == nil || to == nil:
		return from != to
	case from.XPreserveUnknownFields || from.AdditionalProperties != nil:
		// The new schema may describe, and so prune inside, any key.
		if from.XPreserveUnknownFields != to.XPreserveUnknownFields || len(from.Properties) != len(to.Properties) ||
			(from.AdditionalProperties == nil) != (to.AdditionalProperties == nil) {
			return true
		}
		if from.AdditionalProperties != nil && narrows(from.AdditionalProperties.Structural, to.AdditionalProperties.Structural) {
			return true
		}
	}
	for name, property := range from.Properties {
		if other, kept := to.Properties[name]; !kept || narrows(&property, &other) {
			return true
		}
	}
	return (from.XEmbeddedResource && !to.XEmbeddedResource) || narrows(from.Items, to.Items)
}

// droppedField returns a field of the object that the new schema lacks, or "". A field that has
// the old schema's default does not count: the server fills that in as it reads.
func (n narrowing) droppedField(stored map[string]any) string {
	stored = runtime.DeepCopyJSON(stored)
	removeDefaults(stored, n.from)
	dropped := pruning.PruneWithOptions(stored, n.to, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	if len(dropped) == 0 {
		return ""
	}
	return dropped[0]
}

// removeDefaults removes, in place, the fields that have their schema's default.
func removeDefaults(value any, s *structuralschema.Structural) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			removeDefaults(item, s.Items)
		}
	case map[string]any:
		for key, field := range value {
			property, described := s.Properties[key]
			if !described {
				if s.AdditionalProperties != nil {
					removeDefaults(field, s.AdditionalProperties.Structural)
				}
				continue
			}
			standard := runtime.DeepCopyJSONValue(property.Default.Object)
			removeDefaults(field, &property)
			removeDefaults(standard, &property)
			if standard != nil && reflect.DeepEqual(field, standard) {
				delete(value, key)
			}
		}
	}
}
