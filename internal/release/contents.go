package release

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Contents are the objects of a release, each in the namespace that it goes to.
type Contents struct {
	Objects []*object.Object
	// Hooks leaves out Tests, which are not installed.
	Hooks, Tests []*object.Object
	Facts        graph.Facts
	// templated holds the kinds that the objects and hooks define.
	templated []object.Definition
	// unknown holds kinds that the cluster did not serve, whose objects may be misplaced.
	unknown []schema.GroupKind
	// hookRuns is empty until the revision is read from its record.
	hookRuns []apply.HookRun
}

// KindOrder returns the place of a kind in Helm's order of installation. Unknown kinds come last.
func KindOrder(kind string) int {
	if at := slices.Index(releaseutil.InstallOrder, kind); at >= 0 {
		return at
	}
	return len(releaseutil.InstallOrder)
}

// placed reports whether the namespaces worked out for the objects still hold.
func (c Contents) placed(apis *cluster.APIs) bool {
	return !slices.ContainsFunc(c.unknown, func(kind schema.GroupKind) bool { return apis.Serves(kind.WithVersion("")) })
}

func parseContents(manifest string, hooks []*releasev1.Hook, namespace string, apis *cluster.APIs) (Contents, error) {
	objects, err := parseObjects(manifest, namespace, apis)
	if err != nil {
		return Contents{}, err
	}
	return newContents(objects, hooks, namespace, apis)
}

func newContents(objects []*object.Object, hooks []*releasev1.Hook, namespace string, apis *cluster.APIs) (Contents, error) {
	// An object with a generated name cannot be found again.
	contents := Contents{Objects: slices.DeleteFunc(withoutRepeats(objects), func(o *object.Object) bool { return o.Name == "" })}
	for _, hook := range hooks {
		parsed, err := parseObjects(hook.Manifest, namespace, apis)
		if slices.Equal(hook.Events, []releasev1.HookEvent{releasev1.HookTest}) {
			contents.Tests = append(contents.Tests, parsed...) // A malformed test fails only when it is run.
			continue
		}
		if err != nil {
			return Contents{}, fmt.Errorf("%s: %w", hook.Path, err)
		}
		contents.Hooks = append(contents.Hooks, parsed...)
	}
	contents.hookRuns = hookRunsOf(hooks)
	all := slices.Concat(contents.Objects, contents.Hooks)
	contents.Facts, contents.templated = graph.Describe(all), object.Definitions(all)
	for _, o := range all {
		if kind := o.Ref().GroupKind(); !apis.Serves(kind.WithVersion("")) && !slices.Contains(contents.unknown, kind) {
			contents.unknown = append(contents.unknown, kind)
		}
	}
	return contents, nil
}

// withoutRepeats returns a copy that has, of two objects with one name, the later.
func withoutRepeats(objects []*object.Object) []*object.Object {
	last := baselineOf(objects)
	return slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return o.Name != "" && last.Of(o.Ref()) != o })
}

// parseObjects reads a rendered YAML stream as Helm does, expanding lists.
func parseObjects(stream, namespace string, apis *cluster.APIs) ([]*object.Object, error) {
	var objects []*object.Object
	var add func(content map[string]any) error
	add = func(content map[string]any) error {
		u := &unstructured.Unstructured{Object: content}
		if _, hasItems := content["items"]; hasItems && strings.HasSuffix(u.GetKind(), "List") {
			items, _ := content["items"].([]any)
			for _, item := range items {
				fields, _ := item.(map[string]any)
				if err := add(fields); err != nil {
					return err
				}
			}
			return nil
		}
		if u.GetKind() == "" || u.GetAPIVersion() == "" {
			return fmt.Errorf("a rendered document named %q has no apiVersion or no kind", u.GetName())
		}
		u.SetNamespace(apis.Place(object.RefOf(u), namespace).Namespace)
		objects = append(objects, object.FromUnstructured(u))
		return nil
	}
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(stream+"\n"), 4096)
	for {
		var document runtime.RawExtension
		var content map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil && len(document.Raw) > 0 {
			err = kjson.Unmarshal(document.Raw, &content)
		}
		if err == nil && len(content) > 0 {
			err = add(content)
		}
		if err != nil {
			return nil, err
		}
	}
}

// InstallHooks returns the hooks that run on an install or an upgrade.
func (c Contents) InstallHooks() []*object.Object {
	return slices.DeleteFunc(slices.Clone(c.Hooks), func(hook *object.Object) bool {
		events := hook.Annotations["helm.sh/hook"]
		return !strings.Contains(events, "-install") && !strings.Contains(events, "-upgrade")
	})
}
