// Package fleet takes one folder to many clusters, in waves. Advance decides whose turn it is, and
// a carrier acts only on turns that are stored, so the work can be killed and resumed anywhere.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// The names that Cluster API uses.
const (
	capiLabelName       = "cluster.x-k8s.io/cluster-name"
	capiAnnotationPause = "cluster.x-k8s.io/paused"
	capiKey             = "value"
)

var capiCluster = schema.GroupKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}

// Cluster is one member of a fleet.
type Cluster struct {
	Name   string
	Labels map[string]string
	// Away, if set, says why the cluster cannot be worked on now.
	Away string
	// leaves is when a cluster that is no longer selected drops out, if that time is known.
	leaves time.Time
	// secret holds its kubeconfig, if a Secret does.
	secret object.Ref
}

// Discover returns the clusters that a Rollout selects, in order of name. It connects to none of them.
func Discover(ctx context.Context, hub *cluster.View, rollout *keelsonv1.Rollout) (found []Cluster, err error) {
	source := rollout.Spec.Clusters
	switch {
	case source.Placement != nil:
		found, err = placedClusters(ctx, hub, *source.Placement, rollout.Status.Clusters)
	case source.Secrets != nil:
		found, err = secretClusters(ctx, hub, source.Secrets.Namespace)
	}
	if err != nil {
		return nil, err
	}
	for _, named := range source.Contexts {
		found = append(found, Cluster{Name: named.Name, Labels: named.Labels})
	}
	chosen := chooser(keelsonv1.ClusterChoice{Selector: source.Selector})
	found = slices.DeleteFunc(found, func(c Cluster) bool { return !chosen(c) })
	slices.SortStableFunc(found, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
	for i := 1; i < len(found); i++ {
		if a, b := found[i-1], found[i]; a.Name == b.Name {
			return nil, fault.Stallf("%s and %s both define a cluster named %s; rename one", a.secret, b.secret, a.Name)
		}
	}
	return found, nil
}

// secretClusters watches only the Secrets' metadata. A kubeconfig is read when it is used, so a renewed one is too.
func secretClusters(ctx context.Context, hub *cluster.View, namespace string) (found []Cluster, err error) {
	secrets, err := hub.List(ctx, cluster.Query{Kind: object.Secret, Namespace: namespace, Labels: keelsonv1.LabelCluster, MetadataOnly: true})
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets {
		found = append(found, Cluster{Name: cmp.Or(secret.Labels[keelsonv1.LabelCluster], secret.Name), Labels: secret.Labels, secret: secret.Ref()})
	}
	provisioned, err := hub.List(ctx, cluster.Query{Kind: capiCluster, Namespace: namespace})
	if len(provisioned) == 0 {
		return found, err
	}
	for _, o := range provisioned {
		c := Cluster{Name: o.Name, Labels: o.Labels, Away: capiAway(o), secret: object.NewRef(object.Secret, namespace, o.Name+"-kubeconfig")}
		secret, err := hub.Find(ctx, cluster.Query{Kind: object.Secret, Namespace: namespace, Labels: capiLabelName, MetadataOnly: true}, c.secret)
		if err != nil {
			return nil, err
		}
		if secret == nil || secret.Labels[capiLabelName] != o.Name {
			c.Away = cmp.Or(c.Away, fmt.Sprintf("there is no %s with the label %s=%s", c.secret, capiLabelName, o.Name))
		}
		if !o.Deleting() {
			found = append(found, c)
		}
	}
	return found, nil
}

func capiAway(o *object.Object) string {
	var c struct {
		Spec struct {
			Paused bool `json:"paused"`
		} `json:"spec"`
		Status conditioned `json:"status"`
	}
	_, paused := o.Annotations[capiAnnotationPause]
	switch err := o.Decode(&c); {
	case err != nil:
		return err.Error()
	case paused || c.Spec.Paused:
		return "it is paused in Cluster API"
	case !meta.IsStatusConditionTrue(c.Status.Conditions, "ControlPlaneInitialized"):
		return "its control plane is not initialized"
	}
	return ""
}

// conditioned is the part that most statuses have in common.
type conditioned struct {
	Conditions []metav1.Condition `json:"conditions"`
}

func storedConfig(ctx context.Context, hub *cluster.Cluster, ref object.Ref) (*rest.Config, error) {
	secret, err := hub.Typed.CoreV1().Secrets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"kubeconfig", capiKey} {
		if data := secret.Data[key]; len(data) > 0 {
			config, err := cluster.ParseStoredKubeconfig(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", ref, err)
			}
			return config, nil
		}
	}
	return nil, fmt.Errorf("%s has neither the key kubeconfig nor %s", ref, capiKey)
}
