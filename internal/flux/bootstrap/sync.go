package bootstrap

import (
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
)

// WithRoots adds to the entry's objects those that an installer of Flux among them would make.
func WithRoots(loaded []manifest.Object, problems *manifest.Problems) []manifest.Object {
	return flux.WithSync(loaded, problems)
}

// IsSynced reports whether an object is the source of such an installer, which makes its namespace too.
func IsSynced(o metav1.Object) bool { return o.GetAnnotations()[flux.AnnotationSyncPath] != "" }

// checkoutForSync is checkoutFor for a root source that is no Git repository, and so has no remote to compare. The
// checkout has its files if the entry lies in the sync's path.
func (s *Sources) checkoutForSync(ref object.Ref, u *unstructured.Unstructured) (*Folder, error) {
	deployed := s.options.Deploys || s.options.NoCheckout
	if s.checkout == nil || (s.restricted && deployed) {
		return nil, nil
	}
	const separator = string(filepath.Separator)
	entry := ResolvePath(s.options.Entry) + separator
	for dir := s.checkout.Root; ; {
		if strings.HasPrefix(entry, filepath.Join(dir, u.GetAnnotations()[flux.AnnotationSyncPath])+separator) {
			if deployed {
				s.ofRemote[ref] = remoteSource{} // It stands in for the first build only.
			}
			return s.open(dir, false, u)
		}
		next, _, found := strings.Cut(strings.TrimPrefix(entry, dir+separator), separator)
		if !found {
			return nil, nil
		}
		dir = filepath.Join(dir, next)
	}
}
