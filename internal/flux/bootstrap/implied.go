package bootstrap

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// rootSource is the name of the source that Flux's installers make outside Git.
const rootSource = "flux-system"

// MayImply reports whether a folder can stand in for a source that no file defines.
func (s *Sources) MayImply(ref object.Ref) bool {
	_, asked := s.standInFor(ref)
	useCheckout := s.checkout != nil && (!s.restricted || !s.options.NoCheckout)
	return asked || (TakesFolder(ref) && ref.Name == rootSource && useCheckout)
}

// Imply makes the manifest of a source that MayImply allows, and opens its folder.
func (s *Sources) Imply(ref object.Ref, nodes []*Node) (*unstructured.Unstructured, *Folder, error) {
	kind := kindOf(ref)
	u := implied(kind.GroupVersionKind(), ref)
	u.Object["spec"] = kind.PlaceholderSpec(ref.Name)
	standIn, asked := s.standInFor(ref)
	dir := standIn.Dir
	if !asked {
		dir = s.rootOf(ref, nodes)
	}
	folder, err := s.open(dir, asked, u)
	return u, folder, err
}

// ImpliedNamespace makes the manifest of an implied source's namespace.
func ImpliedNamespace(name string) *unstructured.Unstructured {
	return implied(object.Namespace.WithVersion("v1"), object.NewRef(object.Namespace, "", name))
}

func implied(kind schema.GroupVersionKind, ref object.Ref) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	u.SetName(ref.Name)
	u.SetNamespace(ref.Namespace)
	u.SetLabels(map[string]string{flux.LabelImplied: "true"})
	return u
}

// IsImplied reports whether a live object was made from an implied manifest.
func IsImplied(live metav1.Object) bool { return live.GetLabels()[flux.LabelImplied] != "" }

// ImpliedQueries select the live objects that were made from implied manifests.
func ImpliedQueries() (queries []cluster.Query) {
	for _, kind := range append(flux.ServedSourceKinds().Where(flux.SourceKind.TakesFolder).GroupKinds(), object.Namespace) {
		queries = append(queries, cluster.Query{Kind: kind, Labels: flux.LabelImplied})
	}
	return queries
}

// rootOf returns the folder of the checkout that an undefined source stands for. An artifact that is no
// Git repository may be packed from any folder above the entry, so it is the one under which its users' paths exist.
func (s *Sources) rootOf(ref object.Ref, nodes []*Node) string {
	best, most := s.checkout.Root, 0
	if kindOf(ref).Git {
		return best
	}
	var paths []string
	for _, node := range nodes {
		if path := pathOf(node); path != "" && slices.Contains(node.Reads, ref) {
			paths = append(paths, path)
		}
	}
	for dir := ResolvePath(s.options.Entry); strings.HasPrefix(dir, s.checkout.Root); dir = filepath.Dir(dir) {
		found := 0
		for _, path := range paths {
			if _, err := os.Stat(filepath.Join(dir, path)); err == nil {
				found++
			}
		}
		if found > 0 && found >= most {
			best, most = dir, found
		}
		if dir == s.checkout.Root {
			break
		}
	}
	return best
}
