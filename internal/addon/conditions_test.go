package addon_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestRecordedStateFollowsProgressingAndDegraded(t *testing.T) {
	for _, tc := range []struct {
		progressing, degraded string
		want                  addon.State
	}{
		{"True", "False", addon.Applying},
		{"False", "True", addon.Failed},
		{"True", "True", addon.Failed},
	} {
		conditions := []any{
			map[string]any{"type": "Ready", "status": "False", "reason": "ResourceNotReady"},
			map[string]any{"type": "Progressing", "status": tc.progressing},
			map[string]any{"type": "Degraded", "status": tc.degraded},
		}
		o := object.FromUnstructured(&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "operator.tigera.io/v1", "kind": "Installation", "status": map[string]any{"conditions": conditions},
		}})
		if got, _ := addon.RecordedState(o); got != tc.want {
			t.Errorf("Progressing %s, Degraded %s: got %s, want %s", tc.progressing, tc.degraded, got, tc.want)
		}
	}
}
