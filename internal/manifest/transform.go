package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"
)

// annotationSetAside carries a setAside through kustomize, whose patches keep annotations with this prefix.
const annotationSetAside = "internal.config.kubernetes.io/keelson"

// setAside is what Helm takes in an object and kustomize would refuse or act on.
type setAside struct {
	// Copy counts the earlier objects of the same name, such as hooks of other phases.
	Copy        int            `json:"copy,omitempty"`
	Nameless    bool           `json:"nameless,omitempty"`
	Annotations map[string]any `json:"annotations,omitempty"`
}

// Patch runs a chart's objects through kustomize's inline patches, in memory.
// It may change the objects that it is given.
func Patch(objects []*unstructured.Unstructured, patches []types.Patch) (transformed []*unstructured.Unstructured, err error) {
	// Kustomize takes one object of each name, and a patch must find its target. So each
	// further copy goes through in the place of the one before it, with all other objects.
	var rounds []map[int]*unstructured.Unstructured
	places, copies := map[resid.ResId]int{}, map[resid.ResId]int{}
	for i, o := range objects {
		aside := setAside{Nameless: o.GetName() == ""}
		if aside.Nameless {
			o.SetName(fmt.Sprintf("%snameless-%d", o.GetGenerateName(), i))
		}
		id := kustomizeID(o)
		if aside.Copy = copies[id]; aside.Copy == 0 {
			places[id] = len(places)
		}
		if copies[id]++; aside.Copy == len(rounds) {
			rounds = append(rounds, map[int]*unstructured.Unstructured{})
		}
		rounds[aside.Copy][places[id]] = o
		aside.takeFrom(o)
	}
	input := make([]*unstructured.Unstructured, len(places))
	for number, round := range rounds {
		for place, o := range round {
			input[place] = o
		}
		built, err := runKustomize(input, patches)
		if err != nil {
			return nil, err
		}
		transformed = append(transformed, slices.DeleteFunc(built, func(o *unstructured.Unstructured) bool { return putBack(o).Copy != number })...)
	}
	return transformed, nil
}

func kustomizeID(o *unstructured.Unstructured) resid.ResId {
	group, version := resid.ParseGroupVersion(o.GetAPIVersion())
	id := resid.NewResIdWithNamespace(resid.NewGvk(group, version, o.GetKind()), o.GetName(), o.GetNamespace())
	id.Namespace = id.EffectiveNamespace()
	return id
}

// annotationsOf returns the object's own map, whose values need not be text, or nil.
func annotationsOf(o *unstructured.Unstructured) map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "annotations")
	annotations, _ := field.(map[string]any)
	return annotations
}

func (s setAside) takeFrom(o *unstructured.Unstructured) {
	s.Annotations = map[string]any{}
	kept := map[string]any{}
	for key, value := range annotationsOf(o) {
		prefix, _, _ := strings.Cut(key, "/")
		if value == nil || strings.HasSuffix(prefix, "config.kubernetes.io") || strings.HasSuffix(prefix, "config.k8s.io") {
			s.Annotations[key] = value
		} else {
			kept[key] = value
		}
	}
	if s.Copy > 0 || s.Nameless || len(s.Annotations) > 0 {
		text, _ := json.Marshal(s) // It was read from JSON.
		kept[annotationSetAside] = string(text)
		_ = unstructured.SetNestedField(o.Object, kept, "metadata", "annotations") // SetName has made metadata a map.
	}
}

// putBack undoes takeFrom, and returns what was set aside.
func putBack(o *unstructured.Unstructured) (s setAside) {
	annotations := annotationsOf(o)
	text, _ := annotations[annotationSetAside].(string)
	if json.Unmarshal([]byte(text), &s) != nil {
		return setAside{}
	}
	delete(annotations, annotationSetAside)
	maps.DeleteFunc(s.Annotations, func(key string, _ any) bool { return annotations[key] != nil }) // A patch has set it.
	maps.Copy(annotations, s.Annotations)
	if len(annotations) == 0 {
		o.SetAnnotations(nil)
	}
	if s.Nameless {
		o.SetName("")
	}
	return s
}

func runKustomize(objects []*unstructured.Unstructured, patches []types.Patch) (built []*unstructured.Unstructured, err error) {
	var stream []byte
	for _, o := range objects {
		document, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, err
		}
		stream = fmt.Appendf(stream, "---\n%s", document)
	}
	const resources = "resources.yaml"
	kustomization, err := yaml.Marshal(types.Kustomization{Resources: []string{resources}, Patches: patches})
	files := filesys.MakeFsInMemory()
	if err := errors.Join(err, files.WriteFile(resources, stream), files.WriteFile(konfig.DefaultKustomizationFileName(), kustomization)); err != nil {
		return nil, err
	}
	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
		if err != nil {
			err = errors.New("kustomize: " + cmp.Or(safeCauses().FindString(err.Error()),
				"a patch failed with a message that may quote secrets; check its syntax and its target"))
		}
	}()
	result, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	for _, resource := range result.Resources() {
		o := &unstructured.Unstructured{}
		text, err := resource.MarshalJSON()
		if err := errors.Join(err, kjson.Unmarshal(text, &o.Object)); err != nil {
			return nil, err
		}
		built = append(built, o)
	}
	return built, nil
}
