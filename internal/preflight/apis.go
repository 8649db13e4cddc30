package preflight

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// DefaultKubeVersion is the version of Kubernetes whose built-in kinds Keelson knows.
const DefaultKubeVersion = "v1.37.0"

// learnAPIs works out the kinds that the folder's objects can rely on before any chart is rendered.
func (f *Folder) learnAPIs(loaded []manifest.Object) error {
	var own []*object.Object
	for _, source := range loaded {
		if source.GroupVersionKind().GroupKind() == object.CRD {
			own = append(own, object.FromUnstructured(source.Unstructured))
		}
	}
	f.checker = keelsonschema.NewChecker(keelsonschema.CRDsAmong(loaded)...).Against(f.schemas)
	if f.options.Cluster != nil {
		f.base = f.options.Cluster.APIs()
	} else {
		parsed, err := utilversion.ParseGeneric(cmp.Or(f.options.KubeVersion, DefaultKubeVersion))
		if err != nil {
			return fmt.Errorf("--kube-version %q is not a version such as %s", f.options.KubeVersion, DefaultKubeVersion)
		}
		info := version.Info{
			GitVersion: fmt.Sprintf("v%d.%d.%d", parsed.Major(), parsed.Minor(), parsed.Patch()),
			Major:      fmt.Sprint(parsed.Major()), Minor: fmt.Sprint(parsed.Minor()),
		}
		f.base = cluster.NewAPIs(info, nil).With(f.definitionsOf(builtInKinds()))
	}
	var groups []string
	for _, source := range loaded {
		groups = append(groups, source.GroupVersionKind().Group)
	}
	f.apis = f.base
	f.serve(groups)
	f.apis = f.apis.With(object.Definitions(own))
	return nil
}

// serve adds the kinds of these groups whose CRDs Keelson installs.
func (f *Folder) serve(groups []string) {
	var served []schema.GroupVersionKind
	for _, frontend := range f.options.Frontends {
		for _, kind := range frontend.API().Kinds() {
			if slices.Contains(groups, kind.Group) && !f.apis.Serves(kind) {
				served = append(served, kind)
			}
		}
	}
	if len(served) > 0 {
		f.apis = f.apis.With(f.definitionsOf(served))
	}
}

// builtInKinds lists what a cluster serves by default: the stable version of each built-in kind.
func builtInKinds() []schema.GroupVersionKind {
	kinds := []schema.GroupVersionKind{object.CRD.WithVersion("v1"), object.APIService.WithVersion("v1")}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		_, isObject := reflect.New(goType).Interface().(metav1.Object)
		if isObject && strings.Trim(kind.Version, "v0123456789") == "" {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return cmp.Compare(b.Version, a.Version) })
	return kinds
}

func (f *Folder) definitionsOf(kinds []schema.GroupVersionKind) []object.Definition {
	var definitions []object.Definition
	for _, kind := range kinds {
		if namespaced, known := f.checker.Namespaced(kind.GroupKind()); known {
			definitions = append(definitions, object.Definition{Kind: kind.GroupKind(), Namespaced: namespaced, Served: []string{kind.Version}})
		}
	}
	return definitions
}

// servedOnlyByCluster reports whether the cluster has a built-in kind in a version that Keelson's
// own knowledge might call retired. Then the cluster is the judge.
func (f *Folder) servedOnlyByCluster(kind schema.GroupVersionKind) bool {
	return f.options.Cluster != nil && !graph.IsCustom(kind.Group) && f.base.Serves(kind) && strings.Trim(kind.Version, "v0123456789") != ""
}
