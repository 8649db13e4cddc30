package health

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// Judge returns the health of a live object: by the expressions for its kind, or else by Compute and Refine.
func (e *Expressions) Judge(ctx context.Context, view *cluster.View, o *object.Object) (Result, error) {
	if e.Covers(o.Ref().GroupKind()) {
		return e.Compute(o), nil
	}
	return Refine(ctx, view, o, Compute(o))
}

// JudgeInWait is Judge for the wait of a Helm action, which fails the release. It does not wait for what may come
// only after the release: an address, a node, endpoints, or the first status of a custom resource.
func (e *Expressions) JudgeInWait(ctx context.Context, view *cluster.View, o *object.Object) (Result, error) {
	kind := o.Ref().GroupKind()
	if e.Covers(kind) || kind == object.PVC {
		return e.Judge(ctx, view, o)
	}
	result := Compute(o)
	if result.Ready && reportsStatus(view.Cluster().APIs(), o) {
		result = judgeGeneration(o)
	}
	return result, nil
}

// AwaitedByHelm3 reports whether Helm's legacy wait looks at objects of a kind.
func AwaitedByHelm3(kind schema.GroupKind) bool {
	isWorkload := object.PodSpecPath(kind) != nil && kind.Kind != "CronJob"
	return isWorkload || kind == object.PVC || kind == object.Service || kind == object.CRD
}

// JudgeInLegacyWait is JudgeInWait for Helm's legacy wait, which takes no expressions and has a load balancer wait for its address.
func JudgeInLegacyWait(ctx context.Context, view *cluster.View, o *object.Object) (Result, error) {
	var none *Expressions
	if o.Ref().GroupKind() == object.Service {
		return none.Judge(ctx, view, o)
	}
	return none.JudgeInWait(ctx, view, o)
}
