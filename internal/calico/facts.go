package calico

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// Facts is what is known of a cluster. The zero value is an empty cluster.
type Facts struct {
	// Offline says that the objects come from a folder, so an absent one may still exist in the cluster.
	Offline bool
	// OperatorNamespace defaults to DefaultOperatorNamespace.
	OperatorNamespace string
	// Kinds are those that the API server serves.
	Kinds []schema.GroupKind
	// KubernetesMinor is the minor version of the API server, or 0.
	KubernetesMinor int
	// SystemRoots are public CAs in PEM. They are used only until the cluster has a trust bundle.
	SystemRoots []byte
	// Preview says that nothing will be stored, so a placeholder stands for each key that is due.
	Preview bool

	// The rest is filled by Add.

	Nodes          Objects[corev1.Node]
	ConfigMaps     Objects[corev1.ConfigMap]
	Secrets        Objects[corev1.Secret]
	Services       Objects[corev1.Service]
	EndpointSlices Objects[discoveryv1.EndpointSlice]
	DaemonSets     Objects[appsv1.DaemonSet]
	Deployments    Objects[appsv1.Deployment]
	ImageSets      Objects[operatorv1.ImageSet]

	pools                 Objects[resourceOf[poolSpec]]
	felix                 Objects[resourceOf[felixSpec]]
	bgp                   Objects[resourceOf[bgpSpec]]
	kubeControllers       Objects[resourceOf[kubeControllersSpec]]
	tiers                 Objects[metav1.PartialObjectMetadata]
	networks              Objects[resourceOf[openShiftNetworkSpec]]
	infrastructures       Objects[openShiftInfrastructure]
	policies, connections Objects[metav1.PartialObjectMetadata]
	clusterInformation    Objects[resourceOf[clusterInformationSpec]]
	apiServices           Objects[resourceOf[apiServiceSpec]]
	companions            map[Companion]Objects[metav1.PartialObjectMetadata]
}

// Objects holds the objects of one kind.
type Objects[T any] map[types.NamespacedName]*T

// Get returns the named object, or nil.
func (o Objects[T]) Get(namespace, name string) *T {
	return o[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (o Objects[T]) sorted() []*T {
	keys := slices.SortedFunc(maps.Keys(o), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	return transform(keys, func(key types.NamespacedName) *T { return o[key] })
}

func (o *Objects[T]) add(object *unstructured.Unstructured) error {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return fmt.Errorf("read %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	if *o == nil {
		*o = Objects[T]{}
	}
	(*o)[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = typed
	return nil
}

// Add records an object that matches one of Inputs, in place of any earlier version of it.
func (f *Facts) Add(object *unstructured.Unstructured) error {
	gvk := object.GroupVersionKind()
	store, ok := map[schema.GroupVersionKind]func(*unstructured.Unstructured) error{
		nodeKind: f.Nodes.add, configMapKind: f.ConfigMaps.add, serviceKind: f.Services.add,
		endpointSliceKind: f.EndpointSlices.add, daemonSetKind: f.DaemonSets.add, deploymentKind: f.Deployments.add,
		imageSetKind: f.ImageSets.add, poolKind: f.pools.add, felixKind: f.felix.add, bgpKind: f.bgp.add,
		kubeControllersKind: f.kubeControllers.add, tierKind: f.tiers.add,
		networkKind: f.networks.add, infrastructureKind: f.infrastructures.add,
		policyKind: f.policies.add, connectionKind: f.connections.add, clusterInformationKind: f.clusterInformation.add, apiServiceKind: f.apiServices.add,
	}[gvk]
	switch {
	case gvk == secretKind:
		return f.addSecret(object)
	case ok:
		return store(object)
	case gvk.Group == operatorv1.GroupName && slices.Contains(Companions(), Companion(gvk.Kind)):
		return f.addCompanion(Companion(gvk.Kind), object)
	}
	return fmt.Errorf("%s is not an input of an Installation", gvk)
}

func (f *Facts) addCompanion(kind Companion, object *unstructured.Unstructured) error {
	if f.companions == nil {
		f.companions = map[Companion]Objects[metav1.PartialObjectMetadata]{}
	}
	objects := f.companions[kind]
	err := objects.add(object)
	f.companions[kind] = objects
	return err
}

// addSecret does with a folder's stringData what the API server would.
func (f *Facts) addSecret(object *unstructured.Unstructured) error {
	if err := f.Secrets.add(object); err != nil {
		return err
	}
	secret := f.Secrets.Get(object.GetNamespace(), object.GetName())
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, text := range secret.StringData {
		secret.Data[key] = []byte(text)
	}
	return nil
}

func (f *Facts) operatorNamespace() string {
	return cmp.Or(f.OperatorNamespace, DefaultOperatorNamespace)
}

func (f *Facts) serves(group, kind string) bool {
	return slices.Contains(f.Kinds, schema.GroupKind{Group: group, Kind: kind})
}

func (f *Facts) servesGroup(group string) bool {
	return slices.ContainsFunc(f.Kinds, func(gk schema.GroupKind) bool { return gk.Group == group })
}

// input returns the data of a ConfigMap that the user supplies, or nil.
func (f *Facts) input(name string) map[string]string {
	if configMap := f.ConfigMaps.Get(f.operatorNamespace(), name); configMap != nil {
		return configMap.Data
	}
	return nil
}

// kubeadmSetting returns what a pattern's group first matches in kubeadm's configuration, or "".
func (f *Facts) kubeadmSetting(line *regexp.Regexp) string {
	if config := f.ConfigMaps.Get(metav1.NamespaceSystem, kubeadmConfigName); config != nil {
		for _, key := range sortedKeys(config.Data) {
			if match := line.FindStringSubmatch(config.Data[key]); match != nil {
				return match[1]
			}
		}
	}
	return ""
}
