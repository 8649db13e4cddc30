package schema_test

import (
	"slices"
	"testing"

	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/schema"
)

func TestWhyNotServed(t *testing.T) {
	for _, test := range []struct {
		apiVersion, kind string
		minor            int
		want             string
	}{
		{"batch/v1beta1", "CronJob", 24, ""},
		{"batch/v1beta1", "CronJob", 25, "batch/v1beta1 is removed in Kubernetes 1.25; use batch/v1"},
		{"batch/v1", "CronJob", 20, "batch/v1 needs Kubernetes 1.21"},
		{"extensions/v1beta1", "Ingress", 22, "extensions/v1beta1 is removed in Kubernetes 1.22; use networking.k8s.io/v1"},
		{"policy/v1beta1", "PodSecurityPolicy", 25, "policy/v1beta1 is removed in Kubernetes 1.25"},
		{"autoscaling/v2beta2", "HorizontalPodAutoscaler", 26, "autoscaling/v2beta2 is removed in Kubernetes 1.26; use autoscaling/v2"},
		{"networking.k8s.io/v1beta1", "ServiceCIDR", 36, ""},
		{"networking.k8s.io/v1beta1", "ServiceCIDR", 37, "networking.k8s.io/v1beta1 is removed in Kubernetes 1.37; use networking.k8s.io/v1"},
		{"example.com/v1beta1", "CronJob", 37, ""},
	} {
		if got := schema.WhyNotServed(kubeschema.FromAPIVersionAndKind(test.apiVersion, test.kind), test.minor); got != test.want {
			t.Errorf("%s %s in 1.%d: got %q, want %q", test.apiVersion, test.kind, test.minor, got, test.want)
		}
	}
}

func TestServedIn(t *testing.T) {
	for minor, want := range map[int][]string{20: {"v1beta1"}, 24: {"v1", "v1beta1"}, 25: {"v1"}} {
		var got []string
		for _, definition := range schema.ServedIn(minor) {
			if definition.Kind.Kind == "PodDisruptionBudget" {
				got = definition.Served
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("1.%d serves PodDisruptionBudget in %v, want %v", minor, got, want)
		}
	}
}
