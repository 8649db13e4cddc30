package schema

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
)

// decodedTypes returns the Go types into which Keelson decodes objects that users write.
func decodedTypes() map[schema.GroupVersionKind]reflect.Type {
	scheme := runtime.NewScheme()
	utilruntime.Must(helmv1.AddToScheme(scheme))
	return scheme.AllKnownTypes()
}

func customKind(crd *apiextensionsv1.CustomResourceDefinition, from origin) *kind {
	gk := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	k := &kind{origin: from, namespaced: crd.Spec.Scope != apiextensionsv1.ClusterScoped, checkName: nameRule(gk), versions: map[string]*kindVersion{}}
	goTypes := decodedTypes()
	for _, v := range crd.Spec.Versions {
		if v.Served {
			k.versions[v.Name] = &kindVersion{definition: &v, goType: goTypes[gk.WithVersion(v.Name)]}
		}
	}
	return k
}

// definitionShape compiles one version of a CRD. If its schema is missing or unusable, only metadata is checked.
func definitionShape(v *apiextensionsv1.CustomResourceDefinitionVersion, g goShapes) *shape {
	root := &structuralschema.Structural{Extensions: structuralschema.Extensions{XPreserveUnknownFields: true}}
	var internal apiextensions.JSONSchemaProps
	if v.Schema != nil && v.Schema.OpenAPIV3Schema != nil &&
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.Schema.OpenAPIV3Schema, &internal, nil) == nil {
		if structural, err := structuralschema.NewStructural(&internal); err == nil {
			root = structural
		}
	}
	root.XEmbeddedResource = true
	s := structuralShape(root, g)
	if v.Subresources != nil && v.Subresources.Status != nil {
		// The API server ignores the status of an applied object.
		s.fields["status"] = anything()
	}
	return s
}

func structuralShape(from *structuralschema.Structural, g goShapes) *shape {
	s := &shape{
		types:       structuralType(from),
		fields:      make(map[string]*shape, len(from.Properties)),
		keepsNull:   from.Nullable,
		rejectsNull: !from.Nullable,
		hasDefault:  from.Default.Object != nil,
		items:       anything(),
	}
	for name, property := range from.Properties {
		s.fields[name] = structuralShape(&property, g)
	}
	if additional := from.AdditionalProperties; additional != nil && additional.Structural != nil {
		s.others = structuralShape(additional.Structural, g)
	} else if from.XPreserveUnknownFields || additional != nil && additional.Bool {
		s.others = anything()
	}
	if from.Items != nil {
		items := *from.Items
		items.XPreserveUnknownFields = items.XPreserveUnknownFields || from.XPreserveUnknownFields
		s.items = structuralShape(&items, g)
	}
	if from.XEmbeddedResource {
		s.fields["apiVersion"], s.fields["kind"] = &shape{types: typeString}, &shape{types: typeString}
		s.fields["metadata"] = g.of(reflect.TypeFor[metav1.ObjectMeta]())
	}
	if from.ValueValidation != nil {
		s.required = from.ValueValidation.Required
		s.rules = valueRules(from.Type, *from.ValueValidation)
	}
	return s
}

func structuralType(s *structuralschema.Structural) jsonType {
	if s.XIntOrString {
		return typeInteger | typeString
	}
	switch s.Type {
	case "string":
		return typeString
	case "integer":
		return typeInteger
	case "number":
		return typeNumber
	case "boolean":
		return typeBoolean
	case "array":
		return typeList
	case "object":
		return typeMap
	default:
		return 0
	}
}

// valueRules leaves enums, patterns, formats and bounds to the API server's own validator.
func valueRules(typeName string, limits structuralschema.ValueValidation) []rule {
	// These depend on the defaults that the server fills in first, so judging them here could refuse a valid object.
	limits.AllOf, limits.AnyOf, limits.OneOf, limits.Not, limits.MinProperties = nil, nil, nil, nil, nil
	limits.Required = nil
	if typeName != "string" {
		limits.Format = ""
	}
	if reflect.ValueOf(limits).IsZero() {
		return nil
	}
	openAPI := (&structuralschema.Structural{Generic: structuralschema.Generic{Type: typeName}, ValueValidation: &limits}).ToKubeOpenAPI()
	return []rule{func(value any, at path, v visitor) {
		for _, err := range validate.NewSchemaValidator(openAPI, nil, "value", strfmt.Default).Validate(value).Errors {
			if failure, ok := errors.AsType[*openapierrors.Validation](err); ok {
				v.invalid(at, causeOf(failure, limits.Format))
			}
		}
	}}
}

// causeOf words a failure. Only those of type and format quote the value in the library's message.
func causeOf(failure *openapierrors.Validation, format string) string {
	switch failure.Code() {
	case openapierrors.InvalidTypeCode:
		return "must have the format " + format
	case openapierrors.EnumFailCode:
		values := make([]string, len(failure.Values))
		for i, value := range failure.Values {
			values[i] = fmt.Sprint(value)
		}
		return "must be one of " + strings.Join(values, ", ")
	default:
		return strings.Replace(strings.TrimPrefix(failure.Error(), "value in body "), "should", "must", 1)
	}
}
