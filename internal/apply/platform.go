package apply

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// platformNames are the objects that a platform's controller puts into every Namespace, without an owner reference.
var platformNames = map[schema.GroupKind][]string{
	object.ConfigMap: {
		"istio-ca-root-cert", "istio-ca-crl",
		"openshift-service-ca.crt", "config-service-cabundle", "config-trusted-cabundle", "odh-trusted-ca-bundle", "odh-kserve-custom-ca-bundle",
	},
	{Group: rbacv1.GroupName, Kind: "RoleBinding"}: {"system:image-pullers", "system:image-builders", "system:deployers"},
	{Kind: "ResourceQuota"}:                        {"gke-resource-quotas"},
}

// fromPlatform reports whether a platform would put an object back into a new Namespace of that name.
// What a set or a release has applied is its user's, whatever it is called.
func fromPlatform(o *object.Object) bool {
	kind := o.Ref().GroupKind()
	switch {
	case o.Labels[labelManaged] != "" || o.Annotations[annotationRelease] != "":
		return false
	case slices.Contains(platformNames[kind], o.Name):
		return true
	}
	switch kind {
	case object.ConfigMap: // A mesh can give its root certificate another name.
		return o.Labels["istio.io/config"] == "true"
	case object.Secret:
		return o.Annotations["kubernetes.io/created-by"] == "openshift.io/create-dockercfg-secrets"
	case schema.GroupKind{Group: corev1.GroupName, Kind: rbacv1.ServiceAccountKind}:
		return (o.Name == "builder" || o.Name == "deployer") && o.Annotations["openshift.io/internal-registry-pull-secret-ref"] != ""
	case schema.GroupKind{Group: "operators.coreos.com", Kind: "ClusterServiceVersion"}:
		return o.Labels["olm.copiedFrom"] != ""
	}
	return false
}
