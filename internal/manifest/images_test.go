package manifest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
)

func TestSetImages(t *testing.T) {
	// Each OLD is to become new:2, and all else is to stay.
	for _, text := range []string{
		"{kind: Pod, spec: {containers: [{image: OLD}, {image: 'older:1'}, {}], initContainers: [{image: OLD}], volumes: [{image: {reference: OLD}}, {}]}}",
		"{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: OLD}], volumes: [{image: {reference: OLD}}]}}}}}}",
		"{kind: Widget, spec: {image: 'old:1', template: text, volumes: 1, parts: [{containers: [one, {image: {name: old}}, {image: OLD}]}]}}",
		"{kind: CustomResourceDefinition, spec: {containers: [{image: 'old:1'}]}}",
	} {
		var got, want unstructured.Unstructured
		must.Succeed(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "OLD", "'old:1'")), &got.Object))
		must.Succeed(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "OLD", "'new:2'")), &want.Object))
		must.Succeed(t, SetImages([]*unstructured.Unstructured{&got}, []types.Image{{Name: "old", NewName: "new", NewTag: "2"}}))
		if diff := cmp.Diff(want.Object, got.Object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
	if err := SetImages(nil, []types.Image{{Name: "old("}}); err == nil {
		t.Error("a name that kustomize cannot compile is taken")
	}
}
