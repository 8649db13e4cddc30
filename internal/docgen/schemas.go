package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/keelson-dev/keelson/api/crds"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

func writeSchemas(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, crd := range crds.All() {
		if crd.Spec.Group != keelsonv1.GroupName {
			continue
		}
		for _, version := range crd.Spec.Versions {
			schema := version.Schema.OpenAPIV3Schema
			schema.Schema, schema.Title = "http://json-schema.org/draft-04/schema#", crd.Spec.Names.Kind
			schema.Required = append(schema.Required, "apiVersion", "kind")
			schema.Properties["apiVersion"], schema.Properties["kind"] = only(crd.Spec.Group+"/"+version.Name), only(crd.Spec.Names.Kind)
			closeObjects(schema)
			data, err := json.MarshalIndent(schema, "", "  ")
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, crd.Spec.Names.Singular+"_"+version.Name+".json"), append(data, '\n'), 0o644)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func only(value string) apiextensionsv1.JSONSchemaProps {
	return apiextensionsv1.JSONSchemaProps{Type: "string", Enum: []apiextensionsv1.JSON{{Raw: []byte(strconv.Quote(value))}}}
}

// closeObjects has an editor flag the unknown fields that the API server would drop.
func closeObjects(schema *apiextensionsv1.JSONSchemaProps) {
	if len(schema.Properties) > 0 && schema.XPreserveUnknownFields == nil {
		schema.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: false}
	}
	for name, property := range schema.Properties {
		closeObjects(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		closeObjects(schema.Items.Schema)
	}
}
