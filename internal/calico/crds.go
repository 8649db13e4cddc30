package calico

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/calico/datastore"
)

const clusterPolicyGroup = "policy.networking.k8s.io"

// CRDs returns the definitions that Calico stores its state in. They check less than those of Calico's
// release, so they only stand in where the cluster lacks one.
func CRDs() []KubeObject {
	return transform(definitions(), func(crd *apiextensionsv1.CustomResourceDefinition) KubeObject { return crd })
}

// StorageKinds are the kinds that CRDs defines.
func StorageKinds() []schema.GroupKind {
	kinds := transform(datastore.Kinds(), func(kind datastore.Kind) schema.GroupKind {
		return schema.GroupKind{Group: storageGroup, Kind: kind.Name}
	})
	return append(kinds, schema.GroupKind{Group: clusterPolicyGroup, Kind: datastore.ClusterNetworkPolicy().Name})
}

func definitions() []*apiextensionsv1.CustomResourceDefinition {
	policy := definition(clusterPolicyGroup, "v1alpha2", datastore.ClusterNetworkPolicy())
	// The API server demands this annotation of every CRD in a k8s.io group.
	policy.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "https://github.com/kubernetes-sigs/network-policy-api/pull/347"}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range datastore.Kinds() {
		crds = append(crds, definition(storageGroup, "v1", kind))
	}
	return append(crds, policy)
}

func definition(group, version string, kind datastore.Kind) *apiextensionsv1.CustomResourceDefinition {
	plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind.Name})
	scope := apiextensionsv1.ClusterScoped
	if kind.Namespaced {
		scope = apiextensionsv1.NamespaceScoped
	}
	served := apiextensionsv1.CustomResourceDefinitionVersion{
		Name: version, Served: true, Storage: true,
		Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: kind.Schema()},
	}
	if kind.StatusSubresource {
		served.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	}
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural.Resource + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group:    group,
			Scope:    scope,
			Names:    apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Name, ListKind: kind.Name + "List", Plural: plural.Resource, Singular: singular.Resource},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{served},
		},
	}
}
