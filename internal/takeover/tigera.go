package takeover

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

func (t *Takeover) inspectTigera(ctx context.Context) error {
	for _, w := range t.Workloads {
		t.note("keep Namespace %s, which holds Calico's keys, and never recreate the Installation, which owns all of Calico", w.Namespace)
	}
	var others []schema.GroupKind
	for _, kind := range []string{"GatewayAPI", "Istio", "ManagementClusterConnection"} {
		others = append(others, schema.GroupKind{Group: operatorv1.GroupName, Kind: kind})
	}
	return t.noteUnserved(ctx, others...)
}
