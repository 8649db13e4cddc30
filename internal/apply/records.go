package apply

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OwnerKeelson is the owner label of what Keelson stores beside a release's records, which have owner=helm.
const OwnerKeelson = "keelson"

// RecordedRelease returns the name of the Helm release whose storage an object is part of, or "". Such an
// object goes when its release is uninstalled.
func RecordedRelease(o metav1.Object) string {
	if labels := o.GetLabels(); labels["owner"] == "helm" || labels["owner"] == OwnerKeelson {
		return labels["name"]
	}
	return ""
}
