package notify

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
)

// alert is what is read of one of Flux's Alerts.
type alert struct {
	Spec struct {
		Suspend      bool          `json:"suspend"`
		EventSources []eventSource `json:"eventSources"`
	} `json:"spec"`
	namespace string
}

type eventSource struct {
	Kind        string            `json:"kind"`
	Namespace   string            `json:"namespace"`
	Name        string            `json:"name"`
	MatchLabels map[string]string `json:"matchLabels"`
}

// listAlerts returns those that are not suspended, and none if they cannot be read.
func listAlerts(ctx context.Context, view *cluster.View) (alerts []alert) {
	found, _ := view.List(ctx, cluster.Query{Kind: schema.GroupKind{Group: "notification.toolkit.fluxcd.io", Kind: "Alert"}})
	for _, o := range found {
		if a := (alert{namespace: o.Namespace}); o.Decode(&a) == nil && !a.Spec.Suspend {
			alerts = append(alerts, a)
		}
	}
	return alerts
}

func (a alert) selects(o *object.Object) bool {
	return slices.ContainsFunc(a.Spec.EventSources, func(s eventSource) bool {
		return s.Kind == o.Kind && cmp.Or(s.Namespace, a.namespace) == o.Namespace && (s.Name == "*" || s.Name == o.Name) &&
			labels.SelectorFromValidatedSet(s.MatchLabels).Matches(labels.Set(o.Labels))
	})
}

// noAlertSelects reports whether there are Alerts, and none of them selects an add-on.
func noAlertSelects(ctx context.Context, c *cluster.Cluster, ref object.Ref) bool {
	view := c.NewView(func() {})
	defer view.Close()
	alerts := listAlerts(ctx, view)
	o, _ := view.Get(ctx, ref) // One that cannot be read counts as not selected, so its failure is sent.
	return len(alerts) > 0 && (o == nil || !slices.ContainsFunc(alerts, func(a alert) bool { return a.selects(o) }))
}
