package apply

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestClaimsScaledAway(t *testing.T) {
	for name, c := range map[string]struct {
		manager, subresource string
		next                 appsv1.StatefulSetSpec
		want                 string
	}{
		"the same":                {Manager, "", appsv1.StatefulSetSpec{Replicas: new(int32(3))}, ""},
		"more":                    {Manager, "", appsv1.StatefulSetSpec{Replicas: new(int32(5))}, ""},
		"fewer":                   {Manager, "", appsv1.StatefulSetSpec{Replicas: new(int32(2))}, "data-db-2"},
		"back to the default":     {Manager, "", appsv1.StatefulSetSpec{}, "data-db-1 data-db-2"},
		"never in the manifest":   {"other", "", appsv1.StatefulSetSpec{}, ""},
		"an autoscaler keeps it":  {"kube-controller-manager", "scale", appsv1.StatefulSetSpec{Replicas: new(int32(1))}, ""},
		"the ordinals move along": {Manager, "", appsv1.StatefulSetSpec{Replicas: new(int32(3)), Ordinals: &appsv1.StatefulSetOrdinals{Start: 1}}, "data-db-0"},
	} {
		live := &appsv1.StatefulSet{
			ObjectMeta: metav1.ObjectMeta{Name: "db", ManagedFields: []metav1.ManagedFieldsEntry{
				{Manager: c.manager, Subresource: c.subresource, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:replicas":{}}}`)},
			}},
			Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3)), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}},
		}
		if got := strings.Join(claimsScaledAway(live, &appsv1.StatefulSet{Spec: c.next}, Manager), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
