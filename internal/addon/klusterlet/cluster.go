package klusterlet

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// The marks of a ManagedCluster.
const (
	labelLocal             = "local-cluster"
	annotationNodeSelector = "open-cluster-management/nodeSelector"
	annotationRegistries   = "open-cluster-management.io/image-registries"

	annotationDeployMode     = "import.open-cluster-management.io/klusterlet-deploy-mode"
	annotationHostingCluster = "import.open-cluster-management.io/hosting-cluster-name"
	annotationHostedAddons   = "addon.open-cluster-management.io/enable-hosted-mode-addons"

	annotationNoAutomatic = "addon.open-cluster-management.io/disable-automatic-installation"
	annotationProvisioner = "cluster.open-cluster-management.io/provisioner"
	annotationWithDefault = "agent.open-cluster-management.io/create-with-default-klusterletaddonconfig"
)

// managedClusters holds only metadata, since a cluster's status is large and is not needed.
var managedClusters = cluster.Query{Kind: schema.GroupKind{Group: "cluster.open-cluster-management.io", Kind: "ManagedCluster"}, MetadataOnly: true}

type managedCluster struct{ *metav1.ObjectMeta }

// findCluster ends in a wait for a cluster that is missing or leaving, whose add-ons are the hub's to remove.
func findCluster(ctx context.Context, env addon.Env, name string) (managedCluster, error) {
	if !env.HasCluster() {
		return offlineCluster(ctx, env, name)
	}
	ref := object.NewRef(managedClusters.Kind, "", name)
	found, err := env.Find(ctx, managedClusters, ref)
	switch {
	case err != nil:
		return managedCluster{}, err
	case found == nil:
		return managedCluster{}, fault.WaitForMissing(ref)
	case found.Deleting():
		return managedCluster{}, fault.Waitf("changes nothing while %s is being deleted", ref)
	}
	return managedCluster{&found.ObjectMeta}, nil
}

// offlineCluster is the one among the manifests, or else a plain one. It is found by name alone,
// since without a hub nothing says that its kind has no namespace.
func offlineCluster(ctx context.Context, env addon.Env, name string) (managedCluster, error) {
	found, err := env.List(ctx, cluster.Query{Kind: managedClusters.Kind, Name: name})
	if len(found) == 0 {
		return managedCluster{&metav1.ObjectMeta{Name: name}}, err
	}
	return managedCluster{&found[0].ObjectMeta}, err
}

// host returns the cluster on which this one's hostable agents run, or "".
func (c managedCluster) host() string {
	if c.Annotations[annotationDeployMode] != "Hosted" || !isTrue(c.Annotations[annotationHostedAddons]) {
		return ""
	}
	return c.Annotations[annotationHostingCluster]
}

// nodeSelector is read only for the hub's own cluster, which older hubs mark by its name alone.
func (c managedCluster) nodeSelector() (selector map[string]string, err error) {
	label, labelled := c.Labels[labelLocal]
	if isHub := isTrue(label) || (!labelled && c.Name == labelLocal); isHub {
		_, err = c.decode(annotationNodeSelector, &selector)
	}
	return selector, err
}

// decode reads an annotation that holds JSON, and reports whether it is there.
func (c managedCluster) decode(annotation string, into any) (bool, error) {
	text, present := c.Annotations[annotation]
	if !present {
		return false, nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return true, fault.Stallf("the annotation %s of ManagedCluster %s cannot be read: %w", annotation, c.Name, err)
	}
	return true, nil
}

// Triggers implements addon.AutoCreator.
func (Frontend) Triggers() cluster.Query { return managedClusters }

// AddonFor implements addon.AutoCreator: it returns the config that a ManagedCluster gets if it has none.
func (Frontend) AddonFor(source *object.Object) *object.Object {
	if source.Deleting() || isTrue(source.Annotations[annotationNoAutomatic]) {
		return nil
	}
	on := agentv1.KlusterletAddonAgentConfigSpec{Enabled: true}
	spec := agentv1.KlusterletAddonConfigSpec{ClusterName: source.Name, ClusterNamespace: source.Name, PolicyController: on}
	switch provisioner := source.Annotations[annotationProvisioner]; {
	case managedCluster{&source.ObjectMeta}.host() != "":
	case strings.Contains(provisioner, "ClusterClaim.hive.openshift.io"):
		spec.ApplicationManagerConfig, spec.CertPolicyControllerConfig, spec.SearchCollectorConfig = on, on, on
		spec.ClusterLabels = map[string]string{"vendor": "OpenShift"}
	case strings.Contains(provisioner, "HypershiftDeployment.cluster.open-cluster-management.io"):
		spec.CertPolicyControllerConfig = on
	case isTrue(source.Annotations[annotationWithDefault]):
		spec.ApplicationManagerConfig, spec.CertPolicyControllerConfig, spec.SearchCollectorConfig = on, on, on
	default:
		return nil
	}
	config := &agentv1.KlusterletAddonConfig{ObjectMeta: metav1.ObjectMeta{Name: source.Name, Namespace: source.Name}, Spec: spec}
	config.SetGroupVersionKind(kind)
	seed, _ := object.FromTyped(config) // This type always converts.
	return seed
}
