package crds_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/api/crds"
)

func groupKind(crd *apiextensionsv1.CustomResourceDefinition) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

func TestForFindsEveryDefinition(t *testing.T) {
	all := crds.All()
	if len(all) < 3 {
		t.Fatalf("got %d definitions, want at least HelmChart, HelmChartConfig and AddonSet", len(all))
	}
	for _, want := range all {
		got, _ := crds.For(groupKind(want))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-All +For):\n%s", want.Name, diff)
		}
	}
	for _, gk := range []schema.GroupKind{{}, {Kind: "HelmChart"}, {Group: "helm.cattle.io", Kind: "Helm"}, {Group: "keelson.dev", Kind: "HelmChart"}} {
		if crd, ok := crds.For(gk); ok {
			t.Errorf("For(%v) = %s, want none", gk, crd.Name)
		}
	}
}

func TestOnlyOwnDescriptionsAreKept(t *testing.T) {
	crd, _ := crds.For(schema.GroupKind{Group: "helm.cattle.io", Kind: "HelmChart"})
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	spec := root.Properties["spec"].Properties
	for name, field := range spec {
		if field.Description == "" {
			t.Errorf("spec.%s has no description", name)
		}
	}
	for _, imported := range []apiextensionsv1.JSONSchemaProps{root.Properties["kind"], spec["securityContext"].Properties["runAsUser"]} {
		if imported.Type == "" || imported.Description != "" {
			t.Errorf("want an imported field with no description, got %+v", imported)
		}
	}
}

// rules flattens a schema to what decides whether a value is accepted and how it is stored.
func rules(path string, s apiextensionsv1.JSONSchemaProps, into map[string]apiextensionsv1.JSONSchemaProps) {
	for name, child := range s.Properties {
		rules(path+"."+name, child, into)
	}
	if s.Items != nil {
		rules(path+"[]", *s.Items.Schema, into)
	}
	if s.AdditionalProperties != nil {
		rules(path+".*", *s.AdditionalProperties.Schema, into)
	}
	s.Properties, s.Items, s.AdditionalProperties = nil, nil, nil
	s.Description, s.XValidations = "", nil
	into[path] = s
}

func TestAcceptsEveryFieldOfK3s(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/crds/k3s/*.yaml")
	if len(files) == 0 {
		t.Skip("no ../shared/crds/k3s beside the checkout")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var theirs apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &theirs); err != nil {
			t.Fatal(err)
		}
		t.Run(theirs.Name, func(t *testing.T) {
			ours, ok := crds.For(groupKind(&theirs))
			if !ok {
				t.Fatal("no definition")
			}
			if diff := cmp.Diff(theirs.Spec.Names, ours.Spec.Names); diff != "" || theirs.Spec.Scope != ours.Spec.Scope {
				t.Errorf("scope %s, want %s; names (-k3s +ours):\n%s", ours.Spec.Scope, theirs.Spec.Scope, diff)
			}
			want, got := map[string]apiextensionsv1.JSONSchemaProps{}, map[string]apiextensionsv1.JSONSchemaProps{}
			rules("", *theirs.Spec.Versions[0].Schema.OpenAPIV3Schema, want)
			rules("", *ours.Spec.Versions[0].Schema.OpenAPIV3Schema, got)
			if theirs.Spec.Names.Kind == "HelmChartConfig" {
				undefaulted := want[".spec.failurePolicy"]
				undefaulted.Default = nil
				want[".spec.failurePolicy"] = undefaulted
			}
			for _, path := range slices.Sorted(maps.Keys(want)) {
				if diff := cmp.Diff(want[path], got[path]); diff != "" {
					t.Errorf("%s (-k3s +ours):\n%s", path, diff)
				}
			}
		})
	}
}
