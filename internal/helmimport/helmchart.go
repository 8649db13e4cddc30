package helmimport

import (
	"cmp"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// helmChartOf returns the HelmChart that adopts a release. It lies in the release's namespace, since it must have the release's name.
func (im *importer) helmChartOf(r *installed, found *match) (*helmv1.HelmChart, error) {
	chart := &helmv1.HelmChart{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Namespace: r.Namespace, Annotations: map[string]string{helmv1.AnnotationValuesFiles: valuesFile}},
		Spec: helmv1.HelmChartSpec{
			Chart: found.location, Version: r.record.ChartVersion, Set: map[string]intstr.IntOrString{},
			RepoCA: string(found.access.CA), InsecureSkipTLSVerify: found.access.InsecureSkipTLSVerify,
			AuthPassCredentials: found.access.PassCredentials, PlainHTTP: found.access.PlainHTTP,
		},
	}
	chart.SetGroupVersionKind(helmChartKind)
	spec := &chart.Spec
	switch {
	case found.path != "":
		relative, err := relativePath(im.folder.dirOf(r.Namespace, r.Name), found.location)
		if err != nil {
			return nil, err
		}
		spec.Chart, spec.Version = filepath.ToSlash(relative), ""
	case found.needsRegistryLogin:
		spec.DockerRegistrySecret = &corev1.LocalObjectReference{Name: r.Name + registrySuffix}
	case !found.isRegistry():
		spec.Repo = found.url
	}
	if found.hasLogin() {
		spec.AuthSecret = &corev1.LocalObjectReference{Name: r.Name + loginSuffix}
	}
	if len(r.values.secret) > 0 {
		// The HelmChart waits for this Secret, so it never upgrades the release without these values.
		spec.ValuesSecrets = []helmv1.SecretSpec{{Name: r.Name + valuesSuffix, Keys: []string{valuesFile}}}
	}
	if r.InConfigMaps {
		spec.Driver = helmv1.HelmDriverConfigMap
	}
	for _, leaf := range found.integers {
		spec.Set[r.values.setKey(leaf.Path)] = intstr.FromInt32(int32(leaf.Value.(float64)))
	}
	return chart, nil
}

func relativePath(from, to string) (string, error) {
	from, fromErr := filepath.Abs(from)
	to, toErr := filepath.Abs(to)
	relative, err := filepath.Rel(source.ResolveLinks(from), source.ResolveLinks(to))
	return relative, cmp.Or(fromErr, toErr, err)
}

// decodeHelmChart returns as much of a HelmChart as can be read. Whoever applies it reports the rest.
func decodeHelmChart(u *unstructured.Unstructured) *helmv1.HelmChart {
	chart := new(helmv1.HelmChart)
	unstructured.RemoveNestedField(u.Object, "spec", "timeout") // A malformed one would end the decoding.
	_ = object.FromUnstructured(u).Decode(chart)
	return chart
}

func refersTo(chart *helmv1.HelmChart, secret string) bool {
	return (chart.Spec.AuthSecret != nil && chart.Spec.AuthSecret.Name == secret) ||
		slices.ContainsFunc(chart.Spec.ValuesSecrets, func(s helmv1.SecretSpec) bool { return s.Name == secret })
}
