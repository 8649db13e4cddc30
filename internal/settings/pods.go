package settings

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-dev/keelson/internal/object"
)

// fields is part of a manifest. Manifests are edited as they are written, since a round trip through
// Go's types would add defaults and drop the fields of later Kubernetes versions.
type fields = map[string]any

// Apply returns a workload with the settings in its pods, a custom resource with them in its images, and any other object as it is.
func (s *Settings) Apply(o *object.Object) (*object.Object, error) {
	if s == nil || !Reaches(o) {
		return o, nil
	}
	u := o.ToUnstructured()
	if edits, err := s.edit(u); len(edits) == 0 {
		return o, err
	}
	return object.FromUnstructured(u), nil
}

// podOf returns nil for anything but a well-formed workload. The schema checks report the rest.
func podOf(u *unstructured.Unstructured) fields {
	path := object.PodSpecPath(u.GroupVersionKind().GroupKind())
	if path == nil {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	pod, _ := value.(fields)
	return pod
}

// entries returns the maps of the named lists.
func entries(parent fields, lists ...string) (found []fields) {
	for _, name := range lists {
		list, _ := parent[name].([]any)
		for _, item := range list {
			if entry, ok := item.(fields); ok {
				found = append(found, entry)
			}
		}
	}
	return found
}

func containersOf(pod fields) []fields { return entries(pod, "initContainers", "containers") }

// isPlaceholder reports whether an image is for a webhook to fill in, as Istio's gateways have it.
func isPlaceholder(image string) bool { return image == "auto" || strings.TrimSpace(image) == "" }

// editor changes one pod spec, and lists what it changes.
type editor struct{ edits []string }

func (e *editor) set(parent fields, key, value string) {
	if old := parent[key]; old != value {
		parent[key] = value
		e.note(key, old, value)
	}
}

func (e *editor) note(key string, old any, value string) {
	e.edits = append(e.edits, fmt.Sprint(key, ": ", old, " to ", value))
}

// add appends a pointer to an API type to a list. A field that is no list is left for the server to refuse.
func (e *editor) add(parent fields, key string, item any) {
	if list, ok := parent[key].([]any); ok || parent[key] == nil {
		entry, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(item) // These types always convert.
		parent[key] = append(list, entry)
		e.edits = append(e.edits, fmt.Sprint(key, ": add ", entry))
	}
}

// edit changes an object in place. The edits name no object, since a chart may choose names at random.
func (s *Settings) edit(u *unstructured.Unstructured) (edits []string, err error) {
	pod := podOf(u)
	if pod == nil && !isCustomResource(u.GroupVersionKind().GroupKind()) {
		return nil, nil
	}
	images := slices.DeleteFunc(findImages(u), func(found Finding) bool { return !found.Mirrored() })
	if pod == nil && len(images) == 0 {
		return nil, nil
	}
	if s, err = s.For(u.GetAnnotations()); s == nil {
		return nil, err
	}
	var e editor
	for _, found := range images {
		if _, pulled := s.Names(found); pulled != found.Image {
			found.set(pulled)
			e.note(found.key, found.Image, pulled)
		}
	}
	if pod == nil {
		return slices.Sorted(slices.Values(e.edits)), nil
	}
	for _, container := range containersOf(pod) {
		e.container(container, s)
	}
	for _, secret := range s.spec.ImagePullSecrets {
		if !slices.ContainsFunc(entries(pod, "imagePullSecrets"), func(own fields) bool { return own["name"] == secret.Name }) {
			e.add(pod, "imagePullSecrets", &secret)
		}
	}
	e.tolerate(pod, s.spec.Tolerations)
	// A selector would take a DaemonSet, such as the network's, off the nodes that need it.
	if node, _ := pod["nodeName"].(string); node == "" && u.GroupVersionKind().GroupKind() != object.DaemonSet {
		e.selectNodes(pod, s.spec.NodeSelector)
	}
	slices.Sort(e.edits)
	return e.edits, nil
}

func (e *editor) container(container fields, s *Settings) {
	if s.spec.ImagePullPolicy != "" {
		e.set(container, "imagePullPolicy", string(s.spec.ImagePullPolicy))
	}
	// The variables only make sense together, so a container's own choice stands whole.
	if slices.ContainsFunc(entries(container, "env"), func(own fields) bool {
		name, _ := own["name"].(string)
		return isProxyVariable(name)
	}) {
		return
	}
	for _, variable := range s.proxy {
		e.add(container, "env", &variable)
	}
}

func (e *editor) tolerate(pod fields, tolerations []corev1.Toleration) {
	for _, wanted := range tolerations {
		if !slices.ContainsFunc(entries(pod, "tolerations"), func(entry fields) bool {
			var own corev1.Toleration
			return runtime.DefaultUnstructuredConverter.FromUnstructured(entry, &own) == nil && covers(own, wanted)
		}) {
			e.add(pod, "tolerations", &wanted)
		}
	}
}

// covers reports whether a toleration matches every taint that another does.
func covers(own, other corev1.Toleration) bool {
	anyValue := own.Operator == corev1.TolerationOpExists
	return (own.Key == other.Key || (own.Key == "" && anyValue)) && (own.Effect == "" || own.Effect == other.Effect) &&
		(anyValue || (other.Operator != corev1.TolerationOpExists && own.Value == other.Value))
}

func (e *editor) selectNodes(pod fields, wanted map[string]string) {
	if pod["nodeSelector"] == nil && len(wanted) > 0 {
		pod["nodeSelector"] = fields{}
	}
	selector, ok := pod["nodeSelector"].(fields)
	for key, value := range wanted {
		if ok && selector[key] == nil {
			e.set(selector, key, value)
		}
	}
}
