package apply

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestIgnoredFieldsKeepTheirLiveValues(t *testing.T) {
	parse := func(metadata, rest string) *unstructured.Unstructured {
		var o object.Object
		if err := yaml.Unmarshal([]byte("{apiVersion: v1, kind: Secret, "+rest+"}"), &o); err != nil {
			t.Fatal(err)
		}
		u := o.ToUnstructured()
		var fields map[string]any
		if err := yaml.Unmarshal([]byte("{name: x, "+metadata+"}"), &fields); err != nil {
			t.Fatal(err)
		}
		u.Object["metadata"] = fields
		return u
	}
	appliedBy := func(manager string) string {
		return "managedFields: [{manager: " + manager + ", operation: Apply, fieldsType: FieldsV1, fieldsV1: {'f:data': {'f:a': {}, 'f:b': {}}}}]"
	}
	for name, c := range map[string]struct{ path, metadata, live, want string }{
		"changed":                    {path: "/data/a", live: "data: {a: live, b: live}", want: "data: {a: live, b: own}, list: [{k: own}]"},
		"removed":                    {path: "/data/a", live: "data: {b: live}", want: "data: {b: own}, list: [{k: own}]"},
		"added, with its parent":     {path: "/spec/k", live: "spec: {k: live, other: live}", want: "data: {a: own, b: own}, list: [{k: own}], spec: {k: live}"},
		"in an item":                 {path: "/list/0/k", live: "list: [{k: live}]", want: "data: {a: own, b: own}, list: [{k: live}]"},
		"past the end of a list":     {path: "/list/1", live: "list: [{k: live}, {k: live}]", want: "data: {a: own, b: own}, list: [{k: own}]"},
		"through a value":            {path: "/data/a/b", live: "data: {a: {b: live}}", want: "data: {a: own, b: own}, list: [{k: own}]"},
		"named as in the manifest":   {path: "/stringData/a", live: "data: {a: live}", want: "data: {a: live, b: own}, list: [{k: own}]"},
		"the whole object":           {metadata: "annotations: {keelson.dev/applied-digest: old}", live: "data: {a: live}", want: "data: {a: live}"},
		"applied by a controller":    {path: "/data/a", metadata: appliedBy("rotator"), live: "data: {a: live, b: live}", want: "data: {b: own}, list: [{k: own}]"},
		"applied by somebody's hand": {path: "/data/a", metadata: appliedBy("kubectl"), live: "data: {a: live, b: live}", want: "data: {a: live, b: own}, list: [{k: own}]"},
	} {
		owner := SetOwner(object.Ref{Kind: "AddonSet", Name: "x"})
		owner.Ignored = func(*unstructured.Unstructured) [][]string { return [][]string{strings.Split(c.path, "/")[1:]} }
		marked := func(rest string) *unstructured.Unstructured {
			return owner.WithMetadata(object.FromUnstructured(parse("annotations: {keelson.dev/applied-digest: new}", rest)))
		}
		got, _ := owner.withIgnored(marked("data: {a: own, b: own}, list: [{k: own}]"), parse(c.metadata, c.live))
		if want := marked(c.want); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %v\nwant %v", name, got, want)
		}
	}
}
