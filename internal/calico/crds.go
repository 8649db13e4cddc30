package calico

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRDs returns the definitions that Calico stores its state in. Their schemas are open, so they only
// stand in where the cluster lacks one: full definitions from Calico's release take their place.
func CRDs() []KubeObject {
	return transform(definitions(), func(crd *apiextensionsv1.CustomResourceDefinition) KubeObject { return crd })
}

// StorageKinds are the kinds that CRDs defines.
func StorageKinds() []schema.GroupKind {
	return transform(definitions(), func(crd *apiextensionsv1.CustomResourceDefinition) schema.GroupKind {
		return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	})
}

func definitions() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range []string{
		"BGPConfiguration", "BGPFilter", "BGPPeer", "BlockAffinity", "CalicoNodeStatus", "ClusterInformation",
		"FelixConfiguration", "GlobalNetworkPolicy", "GlobalNetworkSet", "HostEndpoint", "IPAMBlock", "IPAMConfig",
		"IPAMHandle", "IPPool", "IPReservation", "StagedGlobalNetworkPolicy", "Tier",
	} {
		crds = append(crds, openCRD(storageGroup, "v1", kind, apiextensionsv1.ClusterScoped))
	}
	for _, kind := range []string{"NetworkPolicy", "NetworkSet", "StagedKubernetesNetworkPolicy", "StagedNetworkPolicy"} {
		crds = append(crds, openCRD(storageGroup, "v1", kind, apiextensionsv1.NamespaceScoped))
	}
	controllers := openCRD(storageGroup, "v1", kubeControllersKind.Kind, apiextensionsv1.ClusterScoped)
	policy := openCRD("policy.networking.k8s.io", "v1alpha2", "ClusterNetworkPolicy", apiextensionsv1.ClusterScoped)
	// The API server demands this annotation of every CRD in a k8s.io group.
	policy.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "https://github.com/kubernetes-sigs/network-policy-api/pull/347"}
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{controllers, policy} {
		crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
		crds = append(crds, crd)
	}
	return crds
}

func openCRD(group, version, kind string, scope apiextensionsv1.ResourceScope) *apiextensionsv1.CustomResourceDefinition {
	plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural.Resource + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, ListKind: kind + "List", Plural: plural.Resource, Singular: singular.Resource},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
