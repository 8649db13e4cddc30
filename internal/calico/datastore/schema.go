// Package datastore describes the objects that Calico keeps in the Kubernetes API.
//
// Calico reads each kind as one typed list. A single field of the wrong type fails that list, and Typha then learns
// nothing more of the kind. A misspelt selector is worse: the policy applies to every pod. So these schemas give each
// field its type, and the defaults that Calico expects from the API server. Ranges and rules across fields are left to
// Calico, which skips only the object that breaks them.
package datastore

import (
	"maps"
	"strconv"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	schema = apiextensionsv1.JSONSchemaProps
	// fields are the properties of an object. A key holds the names of all fields of one schema, separated by spaces.
	fields map[string]schema
)

var (
	text      = schema{Type: "string"}
	texts     = listOf(text)
	integer   = schema{Type: "integer"}
	number    = schema{Type: "number"}
	boolean   = schema{Type: "boolean"}
	intOrText = schema{XIntOrString: true}
	cidr      = schema{Type: "string", Format: "cidr"}
	duration  = schema{Type: "string", Pattern: `^-?(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+)$`}
	textMap   = schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &text}}
	toggle    = oneOf("Enabled", "Disabled")
	anyObject = open(object(nil))
)

func object(groups fields, required ...string) schema {
	properties := map[string]schema{}
	for names, field := range groups {
		for name := range strings.FieldsSeq(names) {
			properties[name] = field
		}
	}
	return schema{Type: "object", Properties: properties, Required: required}
}

// open lets an object keep the fields that its schema does not name.
func open(s schema) schema {
	s.XPreserveUnknownFields = new(true)
	return s
}

// extend returns an object's schema with further fields.
func extend(s schema, more fields) schema {
	extended := object(more, s.Required...)
	maps.Copy(extended.Properties, s.Properties)
	return extended
}

func listOf(item schema) schema {
	return schema{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &item}}
}

func oneOf(values ...string) schema {
	s := text
	for _, value := range values {
		s.Enum = append(s.Enum, quoted(value))
	}
	return s
}

func withDefault(s schema, value string) schema {
	s.Default = new(quoted(value))
	return s
}

func quoted(value string) apiextensionsv1.JSON {
	return apiextensionsv1.JSON{Raw: []byte(strconv.Quote(value))}
}
