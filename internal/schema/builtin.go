package schema

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

// oldestMinor is the oldest Kubernetes that is assumed. A version that was removed
// after it may still be served, which only the cluster can tell.
const oldestMinor = 32

func (v *kindVersion) removed() bool { return v.removedIn != 0 && v.removedIn <= oldestMinor }

// builtinKinds lists the kinds that every API server has. Only the client's interface tells which
// types are resources, and which of those take a namespace: CoreV1().Pods(namespace).Create(...).
func builtinKinds() map[schema.GroupKind]*kind {
	kinds := map[schema.GroupKind]*kind{}
	add := func(gvk schema.GroupVersionKind, namespaced bool, object any) {
		gk := gvk.GroupKind()
		if kinds[gk] == nil {
			kinds[gk] = &kind{namespaced: namespaced, checkName: nameRule(gk), versions: map[string]*kindVersion{}}
		}
		kinds[gk].versions[gvk.Version] = builtinVersion(object)
	}
	for group := range reflect.TypeFor[kubernetes.Interface]().Methods() {
		for getter := range group.Type.Out(0).Methods() {
			if getter.Type.NumOut() != 1 || getter.Type.Out(0).Kind() != reflect.Interface {
				continue
			}
			create, ok := getter.Type.Out(0).MethodByName("Create")
			if !ok {
				continue
			}
			object := reflect.New(create.Type.Out(0).Elem()).Interface().(runtime.Object)
			if gvks, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
				add(gvks[0], getter.Type.NumIn() == 1, object)
			}
		}
	}
	add(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), false, &apiextensionsv1.CustomResourceDefinition{})
	add(schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}, false, &apiService{})
	return kinds
}

func builtinVersion(object any) *kindVersion {
	v := &kindVersion{goType: reflect.TypeOf(object)}
	if beta, ok := object.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, v.removedIn = beta.APILifecycleRemoved()
	}
	if beta, ok := object.(interface {
		APILifecycleReplacement() schema.GroupVersionKind
	}); ok {
		v.replacement = beta.APILifecycleReplacement().GroupVersion().String()
	}
	return v
}

// apiService has the fields of an APIService, whose real type would bring in the aggregator's module.
type apiService struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		Service *struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
			Port      int32  `json:"port"`
		} `json:"service"`
		Group                 string `json:"group"`
		Version               string `json:"version"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
		CABundle              []byte `json:"caBundle"`
		GroupPriorityMinimum  int32  `json:"groupPriorityMinimum"`
		VersionPriority       int32  `json:"versionPriority"`
	} `json:"spec"`
	Status any `json:"status"`
}

// builtinRequired returns the fields that the API server insists on, for the types that add-ons use most.
// Go types do not record this: a missing omitempty often marks a field that is optional or defaulted.
func builtinRequired(t reflect.Type) []string {
	switch reflect.Zero(t).Interface().(type) {
	case appsv1.Deployment, appsv1.DaemonSet, appsv1.StatefulSet, batchv1.Job, batchv1.CronJob, corev1.Pod,
		corev1.PodTemplateSpec, apiextensionsv1.CustomResourceDefinition:
		return []string{"spec"}
	case appsv1.DeploymentSpec, appsv1.DaemonSetSpec, appsv1.StatefulSetSpec:
		return []string{"selector", "template"}
	case batchv1.JobSpec:
		return []string{"template"}
	case batchv1.CronJobSpec:
		return []string{"schedule", "jobTemplate"}
	case corev1.PodSpec:
		return []string{"containers"}
	case corev1.Container, corev1.EnvVar, corev1.Volume:
		return []string{"name"}
	case corev1.ContainerPort:
		return []string{"containerPort"}
	case corev1.VolumeMount:
		return []string{"name", "mountPath"}
	case corev1.ServicePort:
		return []string{"port"}
	case networkingv1.HTTPIngressPath:
		return []string{"pathType", "backend"}
	case rbacv1.RoleBinding, rbacv1.ClusterRoleBinding:
		return []string{"roleRef"}
	case rbacv1.RoleRef, rbacv1.Subject:
		return []string{"kind", "name"}
	case rbacv1.PolicyRule:
		return []string{"verbs"}
	case apiextensionsv1.CustomResourceDefinitionSpec:
		return []string{"group", "names", "scope", "versions"}
	default:
		return nil
	}
}

// builtinEnum returns the values of the common string types whose set has long been closed.
func builtinEnum(t reflect.Type) []string {
	switch reflect.Zero(t).Interface().(type) {
	case corev1.PullPolicy:
		return []string{"Always", "IfNotPresent", "Never"}
	case corev1.RestartPolicy:
		return []string{"Always", "OnFailure", "Never"}
	case corev1.Protocol:
		return []string{"TCP", "UDP", "SCTP"}
	case corev1.ServiceType:
		return []string{"ClusterIP", "NodePort", "LoadBalancer", "ExternalName"}
	case corev1.TaintEffect:
		return []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	case corev1.PersistentVolumeAccessMode:
		return []string{"ReadWriteOnce", "ReadWriteOncePod", "ReadOnlyMany", "ReadWriteMany"}
	case appsv1.DeploymentStrategyType:
		return []string{"RollingUpdate", "Recreate"}
	case batchv1.ConcurrencyPolicy:
		return []string{"Allow", "Forbid", "Replace"}
	case networkingv1.PathType:
		return []string{"Exact", "Prefix", "ImplementationSpecific"}
	case apiextensionsv1.ResourceScope:
		return []string{"Namespaced", "Cluster"}
	default:
		return nil
	}
}
