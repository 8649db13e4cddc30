// Package hubtest makes a cluster stand in for an Open Cluster Management hub, in tests and benchmarks.
package hubtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// StandIns returns CRDs that accept anything, for the hub's kinds that Keelson uses.
func StandIns() []*apiextensionsv1.CustomResourceDefinition {
	return []*apiextensionsv1.CustomResourceDefinition{
		standIn("cluster", "v1", "ManagedCluster", apiextensionsv1.ClusterScoped),
		standIn("cluster", "v1beta1", "Placement", apiextensionsv1.NamespaceScoped),
		standIn("cluster", "v1beta1", "PlacementDecision", apiextensionsv1.NamespaceScoped),
		standIn("work", "v1", "ManifestWork", apiextensionsv1.NamespaceScoped),
		standIn("addon", "v1alpha1", "ManagedClusterAddOn", apiextensionsv1.NamespaceScoped),
		standIn("addon", "v1alpha1", "ClusterManagementAddOn", apiextensionsv1.ClusterScoped),
		standIn("operator", "v1", "MultiClusterHub", apiextensionsv1.NamespaceScoped),
	}
}

// Definitions returns the CRDs in a folder, or the stand-ins if it has none.
func Definitions(dir string) (crds []*apiextensionsv1.CustomResourceDefinition, err error) {
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if len(files) == 0 {
		return StandIns(), err
	}
	for _, file := range files {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		data, err := os.ReadFile(file)
		if err := errors.Join(err, yaml.Unmarshal(data, crd)); err != nil {
			return nil, err
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

func standIn(prefix, version, kind string, scope apiextensionsv1.ResourceScope) *apiextensionsv1.CustomResourceDefinition {
	group, plural := prefix+".open-cluster-management.io", strings.ToLower(kind)+"s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)}},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// Install creates the CRDs, and waits until their kinds can be used.
func Install(ctx context.Context, config *rest.Config, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	definitions, objects := apiextensions.NewForConfigOrDie(config).CustomResourceDefinitions(), dynamic.NewForConfigOrDie(config)
	for _, crd := range crds {
		if _, err := definitions.Create(ctx, crd, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Resource: crd.Spec.Names.Plural}
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := objects.Resource(resource).List(ctx, metav1.ListOptions{})
			return err == nil, nil
		}); err != nil {
			return fmt.Errorf("%s is not served: %w", crd.Name, err)
		}
	}
	return nil
}
