package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// Certainty says what is known of a text that may name an image.
type Certainty int

const (
	// Certain is an image. It is listed and mirrored.
	Certain Certainty = iota
	// Untagged is a repository whose tag an operator chooses. It is mirrored, but cannot be listed.
	Untagged
	// Suspected may be an image. It is never changed.
	Suspected
	// Unnamed is a custom resource whose operator chooses the image.
	Unnamed
)

// Finding is one place where an object names an image, or may.
type Finding struct {
	Certainty Certainty
	// Image is empty for Unnamed.
	Image string
	// Where is the path of a field, or a container with one of its flags or variables.
	Where string
	// OfPod says that Kubernetes itself reads the field as an image.
	OfPod bool

	// key names the field in an edit, and set writes another image. Only Certain and Untagged have them.
	key string
	set func(image string)
}

// Mirrored reports whether the settings change the image.
func (f Finding) Mirrored() bool { return f.Certainty == Certain || f.Certainty == Untagged }

// addonGroups holds the ends of the API groups whose objects describe add-ons. What those install is looked at instead.
var addonGroups = []string{"helm.cattle.io", "fluxcd.io", "fluxcd.controlplane.io", "keelson.dev", "kraan.io", "operator.tigera.io"}

// machineKind matches the kinds whose image is that of an operating system.
var machineKind = lazy.Regexp(`Machine|NodeClass`)

// mutatingPolicy may add containers to any pod.
var mutatingPolicy = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingAdmissionPolicy"}

func isCustomResource(kind schema.GroupKind) bool {
	return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io") &&
		!slices.ContainsFunc(addonGroups, func(group string) bool { return strings.HasSuffix(kind.Group, group) })
}

// Reaches reports whether settings can change an object.
func Reaches(o *object.Object) bool {
	kind := o.Ref().GroupKind()
	return object.PodSpecPath(kind) != nil || (isCustomResource(kind) && slices.ContainsFunc(FindImages(o), Finding.Mirrored))
}

// FindImages returns each place where an object names an image, or may. Listing and mirroring both go by it.
func FindImages(o *object.Object) []Finding {
	if kind := o.Ref().GroupKind(); object.PodSpecPath(kind) == nil && kind != object.ConfigMap && kind != mutatingPolicy && !isCustomResource(kind) {
		return nil
	}
	return findImages(o.ToUnstructured())
}

func findImages(u *unstructured.Unstructured) []Finding {
	var f finder
	switch kind := u.GroupVersionKind().GroupKind(); {
	case object.PodSpecPath(kind) != nil:
		f.pod(podOf(u))
		path := object.PodSpecPath(kind)
		annotations, _, _ := unstructured.NestedFieldNoCopy(u.Object, append(slices.Clone(path[:len(path)-1]), "metadata", "annotations")...)
		f.walk(annotations, place{path: "annotations", doubtful: true})
	case kind == object.ConfigMap:
		f.walk(u.Object["data"], place{path: "data", doubtful: true})
	case kind == mutatingPolicy:
		f.walk(u.Object["spec"], place{path: "spec", doubtful: true})
	case isCustomResource(kind):
		content := maps.Clone(u.Object)
		maps.DeleteFunc(content, func(key string, _ any) bool {
			return slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, key)
		})
		// The copy is shallow, so a field at the top is written through the original.
		f.fields(content, u.Object, place{path: ".", doubtful: machineKind().MatchString(kind.Kind)})
		spec, _ := u.Object["spec"].(fields)
		if leavesImageToOperator(kind, spec, f.found) {
			f.found = append(f.found, Finding{Certainty: Unnamed, Where: "spec"})
		}
	}
	return f.found
}

// leavesImageToOperator reports whether a custom resource seems to run pods whose image it does not name.
func leavesImageToOperator(kind schema.GroupKind, spec fields, found []Finding) bool {
	if kind.Group == "monitoring.coreos.com" { // These need neither a version nor a count, and may name only sidecars.
		return slices.Contains([]string{"Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"}, kind.Kind) && spec["image"] == nil && spec["baseImage"] == nil
	}
	return len(found) == 0 && (spec["instances"] != nil ||
		(spec["version"] != nil && slices.ContainsFunc([]string{"replicas", "resources", "count", "nodeSets"}, func(key string) bool { return spec[key] != nil })))
}

// finder collects the findings of one object.
type finder struct {
	found []Finding
	// own holds the images of the pod's containers.
	own []string
}

// place is a position in an object. The zero one stands for the options of a container.
type place struct {
	path string
	// key holds the words of the nearest key.
	key string
	// doubtful is set where even an image may not be one for this cluster to pull.
	doubtful bool
}

func (p place) child(key string) place {
	words := secret.KeyWords(key)
	return place{strings.TrimLeft(p.path+"."+key, "."), words, p.doubtful || notPulled().MatchString(words)}
}

func (f *finder) pod(pod fields) {
	add := func(holder fields, key, where string) {
		if image, _ := holder[key].(string); !isPlaceholder(image) {
			f.own = append(f.own, image)
			f.found = append(f.found, Finding{Image: image, Where: where, OfPod: true, key: key, set: func(image string) { holder[key] = image }})
		}
	}
	where := func(what string, entry fields) string {
		name, _ := entry["name"].(string)
		return strings.TrimSpace(what + " " + name)
	}
	for _, container := range containersOf(pod) {
		add(container, "image", where("container", container))
	}
	for _, volume := range entries(pod, "volumes") {
		source, _ := volume["image"].(fields)
		add(source, "reference", where("volume", volume))
	}
	for _, container := range containersOf(pod) {
		f.judge(optionsOf(container, where("container", container)), place{})
	}
}

func (f *finder) walk(value any, at place) {
	switch value := value.(type) {
	case fields:
		// An embedded object may be for another cluster, or be what a policy matches.
		at.doubtful = at.doubtful || (value["apiVersion"] != nil && value["kind"] != nil)
		f.fields(value, value, at)
	case []any:
		for i, item := range value {
			entry := place{at.path + "[" + strconv.Itoa(i) + "]", at.key, at.doubtful}
			if text, isText := item.(string); isText {
				// A list of images is as often one of those to allow or to delete.
				entry.doubtful = true
				f.judge([]option{{words: at.key, value: text, where: entry.path}}, entry)
			} else {
				f.walk(item, entry)
			}
		}
	}
}

// fields looks at one map, and writes to holder.
func (f *finder) fields(content, holder fields, at place) {
	var options []option
	keys := slices.Sorted(maps.Keys(content))
	for _, key := range keys {
		if text, isText := content[key].(string); isText {
			child := at.child(key)
			options = append(options, option{key: key, words: child.key, value: text, where: child.path, set: func(text string) { holder[key] = text }})
		}
	}
	f.judge(options, at)
	f.judge(optionsOf(content, at.path), place{doubtful: at.doubtful})
	for _, key := range keys {
		if _, isList := content[key].([]any); !isList || !slices.Contains(optionLists, key) {
			f.walk(content[key], at.child(key))
		}
	}
}

var optionLists = []string{"command", "args", "env"}

// optionsOf returns the flags, arguments and variables of a container.
func optionsOf(container fields, where string) (options []option) {
	for _, list := range []string{"command", "args"} {
		args, _ := container[list].([]any)
		for i := range args {
			text, _ := args[i].(string)
			o := option{value: text, where: where + ", " + list, set: func(text string) { args[i] = text }}
			if parts := flagWithValue().FindStringSubmatch(text); parts != nil {
				o.key, o.value, o.set = parts[1], parts[2], func(text string) { args[i] = parts[1] + "=" + text }
			} else if previous, _ := args[max(i-1, 0)].(string); flagAlone().MatchString(previous) && !strings.HasPrefix(text, "-") {
				o.key = previous
			}
			if o.key != "" {
				o.words, o.where = secret.KeyWords(o.key), where+", "+o.key
			}
			options = append(options, o)
		}
	}
	for _, variable := range entries(container, "env") {
		name, _ := variable["name"].(string)
		if text, isText := variable["value"].(string); isText {
			options = append(options, option{key: name, words: secret.KeyWords(name), value: text, where: where + ", " + name, set: func(text string) { variable["value"] = text }})
		}
	}
	return options
}
