package addon

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationStopped marks a Deployment that takeover has scaled to zero, and holds the replicas that it had.
const AnnotationStopped = "keelson.dev/replicas-before-takeover"

// Original says how to recognise an API's original controller.
type Original struct {
	// Name is the usual name of its Deployment.
	Name string
	// Namespaces are those that it is usually installed in.
	Namespaces []string
	// Leases are the names of its leader-election leases.
	Leases []string
	// Images are its image names, without registry or tag.
	Images []string
	// Embedded reports whether a control-plane node, given by its metadata, runs it in-process.
	Embedded func(node *object.Object) bool
	// WritesDefaults says that it fills in its objects' specs. A manifest overrules those values,
	// unlike the fields of other controllers.
	WritesDefaults bool
	// InstallsOwnVersion says that its version decides what an object installs. Serving an object in
	// its place is then costly to undo, and only the object's status tells whether its work is ready.
	InstallsOwnVersion bool
}

// ControllerKinds are the workloads in which a controller can run. A Job with its image, such as
// tigera-operator's uninstall hook, is no controller.
var ControllerKinds = []schema.GroupKind{object.Deployment, {Group: "apps", Kind: "StatefulSet"}, object.DaemonSet}

// ContainerIn returns the container in which a pod runs the controller, or nil.
func (o Original) ContainerIn(pod *corev1.PodSpec) *corev1.Container {
	for i, container := range pod.Containers {
		if slices.ContainsFunc(o.Images, func(name string) bool { return isImage(container.Image, name) }) {
			return &pod.Containers[i]
		}
	}
	return nil
}

// isImage reports whether a reference is to the named image, in any registry and with any tag.
func isImage(reference, name string) bool {
	repository, _, _ := strings.Cut(reference, "@")
	colon := strings.LastIndexByte(repository, ':')
	if colon > strings.LastIndexByte(repository, '/') {
		repository = repository[:colon]
	}
	return repository == name || strings.HasSuffix(repository, "/"+name)
}

// ScaledToZero reports whether a workload asks for no pod and has none left.
func ScaledToZero(specReplicas *int32, statusReplicas int32) bool {
	return specReplicas != nil && *specReplicas == 0 && statusReplicas == 0
}
