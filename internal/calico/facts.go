package calico

import (
	"cmp"
	"fmt"
	"maps"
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

	pools           Objects[resourceOf[poolSpec]]
	felix           Objects[resourceOf[felixSpec]]
	bgp             Objects[resourceOf[bgpSpec]]
	kubeControllers Objects[resourceOf[kubeControllersSpec]]
	tiers           Objects[resourceOf[struct{}]]
	networks        Objects[resourceOf[openShiftNetworkSpec]]
	infrastructures Objects[openShiftInfrastructure]
	// companions are the kinds, among companionKinds, that have an object.
	companions []string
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
	}[gvk]
	switch {
	case gvk == secretKind:
		return f.addSecret(object)
	case ok:
		return store(object)
	case slices.Contains(Companions(), gvk.GroupKind()):
		f.companions = append(f.companions, gvk.Kind)
		return nil
	}
	return fmt.Errorf("%s is not an input of an Installation", gvk)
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

// An Input selects objects that Facts should hold. A kind that is not served has none.
type Input struct {
	Kind      schema.GroupVersionKind
	Namespace string
	// Name is empty for all that carry Labels.
	Name   string
	Labels map[string]string
}

// Inputs lists every object that the result for these Installations depends on. Overlay may be nil.
func (f *Facts) Inputs(installation, overlay *operatorv1.Installation) []Input {
	inputs := []Input{
		{Kind: nodeKind}, {Kind: imageSetKind}, {Kind: poolKind},
		{Kind: endpointSliceKind, Namespace: metav1.NamespaceDefault, Labels: map[string]string{discoveryv1.LabelServiceName: apiServiceName}},
	}
	want := func(kind schema.GroupVersionKind, namespace string, names ...string) {
		for _, name := range names {
			inputs = append(inputs, Input{Kind: kind, Namespace: namespace, Name: name})
		}
	}
	want(configMapKind, metav1.NamespaceSystem, kubeadmConfigName, "aws-auth", "eks-certificates-controller", "rke2")
	want(serviceKind, metav1.NamespaceSystem, "kube-dns", "rke2-coredns-rke2-coredns")
	want(daemonSetKind, metav1.NamespaceSystem, "aws-node", kubeProxyName, NodeName, "canal")
	want(serviceKind, metav1.NamespaceDefault, apiServiceName)
	want(networkKind, "", "cluster")
	want(infrastructureKind, "", "cluster")

	want(configMapKind, f.operatorNamespace(), endpointConfigName, birdTemplatesName, bgpLayoutName)
	pullSecrets := installation.Spec.ImagePullSecrets
	if overlay != nil && len(overlay.Spec.ImagePullSecrets) > 0 {
		pullSecrets = overlay.Spec.ImagePullSecrets
	}
	for _, secret := range pullSecrets {
		if secret.Name != "" {
			want(secretKind, f.operatorNamespace(), secret.Name)
		}
	}

	want(configMapKind, Namespace, BundleName, activeOperatorName)
	want(daemonSetKind, Namespace, NodeName)
	want(deploymentKind, Namespace, TyphaName)
	want(felixKind, "", "default")
	want(bgpKind, "", "default")
	want(kubeControllersKind, "", "default")
	want(tierKind, "", policyTier)
	for _, kind := range companionKinds {
		want(operatorv1.SchemeGroupVersion.WithKind(kind), "", "default")
	}
	return append(inputs, f.CertificateInputs()...)
}

// CertificateInputs are those of Inputs that ListCertificates needs.
func (f *Facts) CertificateInputs() []Input {
	inputs := []Input{{Kind: configMapKind, Namespace: f.operatorNamespace(), Name: userCAName}}
	for _, name := range []string{caName, nodePairName, typhaPairName, externalPairName} {
		inputs = append(inputs, Input{Kind: secretKind, Namespace: f.operatorNamespace(), Name: name})
	}
	return inputs
}

// Companions are the kinds that come with an Installation in Calico's stock manifest.
func Companions() []schema.GroupKind {
	return transform(companionKinds, func(kind string) schema.GroupKind { return schema.GroupKind{Group: operatorv1.GroupName, Kind: kind} })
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
