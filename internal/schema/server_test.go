package schema_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/keelson-dev/keelson/api/crds"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/schema"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

func TestAgreesWithAPIServer(t *testing.T) {
	cluster := sandboxtest.Shared(t)
	client, namespace := dynamic.NewForConfigOrDie(cluster.Config), cluster.Namespace(t)
	widgets := asCRD(t, parse(t, widgetCRD))
	checker := schema.NewChecker(widgets)

	var mapper meta.RESTMapper
	var groups []*restmapper.APIGroupResources
	discover := func() (err error) {
		groups, err = restmapper.GetAPIGroupResources(cluster.Client.Discovery())
		mapper = restmapper.NewDiscoveryRESTMapper(groups)
		return err
	}
	apply := func(o *unstructured.Unstructured, dryRun ...string) error {
		mapping, err := mapper.RESTMapping(o.GroupVersionKind().GroupKind(), o.GroupVersionKind().Version)
		if err != nil {
			return err
		}
		if mapping.Scope == meta.RESTScopeNamespace && o.GetNamespace() == "" {
			if err := unstructured.SetNestedField(o.Object, namespace, "metadata", "namespace"); err != nil {
				return err
			}
		}
		_, err = client.Resource(mapping.Resource).Namespace(o.GetNamespace()).
			Apply(t.Context(), o.GetName(), o, metav1.ApplyOptions{FieldManager: "test", Force: true, DryRun: dryRun})
		return err
	}

	if err := discover(); err != nil {
		t.Fatal(err)
	}
	for _, crd := range append(crds.All(), widgets) {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
		if err != nil {
			t.Fatal(err)
		}
		if err := apply(&unstructured.Unstructured{Object: object}); err != nil {
			t.Fatal(err)
		}
		sandboxtest.Eventually(t, func() error {
			if err := discover(); err != nil {
				return err
			}
			_, err := mapper.RESTMapping(runtimeschema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
			return err
		})
	}

	t.Run("verdicts", func(t *testing.T) {
		for name, test := range judged {
			o := parse(t, test.text)
			refused := checker.Check(o).HasErrors()
			checker.DropUnknown(o)
			checker.DropNulls(o)
			if err := apply(o.Unstructured, metav1.DryRunAll); refused != (err != nil) {
				t.Errorf("%s: Check has errors: %t, but the server says: %v", name, refused, err)
			}
		}
	})

	t.Run("scopes", func(t *testing.T) {
		for _, group := range groups {
			for _, resource := range group.VersionedResources[group.Group.PreferredVersion.Version] {
				gk := runtimeschema.GroupKind{Group: group.Group.Name, Kind: resource.Kind}
				if strings.Contains(resource.Name, "/") || gk.String() == "Binding" {
					continue // a subresource, or a request that is not stored
				}
				namespaced, known := checker.Namespaced(gk)
				if got, want := fmt.Sprint(namespaced, known), fmt.Sprint(resource.Namespaced, true); got != want {
					t.Errorf("Namespaced(%s) = %s, want %s", gk, got, want)
				}
			}
		}
	})
}
