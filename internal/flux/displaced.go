package flux

import (
	"fmt"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

var (
	servedGroups = []string{fluxapi.Kustomization.Group, fluxapi.HelmRelease.Group, fluxapi.GitRepository.Group, fluxapi.ArtifactGenerator.Group, fluxapi.ResourceSet.Group}
	// The operator would put the four controllers back.
	displacedImages = []string{"source-controller", "kustomize-controller", "helm-controller", "source-watcher", "flux-operator"}
	displacedCharts = []string{"flux2", "flux-operator", "flux-instance"}
)

// Displaced reports whether an object is, or would install, a part of Flux whose work Keelson does.
func Displaced(o *object.Object) bool {
	switch o.Ref().GroupKind() {
	case object.CRD:
		_, group, _ := strings.Cut(o.Name, ".")
		return slices.Contains(servedGroups, group)
	case fluxapi.FluxInstance.GroupKind():
		return true
	case object.Deployment:
		pod := o.PodSpec()
		for i := 0; pod != nil && i < len(pod.Containers); i++ {
			image := pod.Containers[i].Image
			// A mirror may have dropped the project from the path. k3s has a helm-controller too.
			if slices.Contains(displacedImages, ImageName(image)) && (strings.Contains(image, "fluxcd/") || o.Labels["app.kubernetes.io/part-of"] == "flux") {
				return true
			}
		}
	case fluxapi.HelmRelease.GroupKind():
		var release struct {
			Spec struct {
				Chart struct {
					Spec helmv2.HelmChartTemplateSpec `json:"spec"`
				} `json:"chart"`
				ChartRef helmv2.CrossNamespaceSourceReference `json:"chartRef"`
			} `json:"spec"`
		}
		_ = o.Decode(&release) // One of another shape is refused by its own checks.
		return slices.Contains(displacedCharts, release.Spec.Chart.Spec.Chart) || slices.Contains(displacedCharts, release.Spec.ChartRef.Name)
	}
	return false
}

// ImageName returns the last part of an image's path.
func ImageName(image string) string {
	name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(image), "@", ":"), ":")
	return name
}

// IsOwnPart reports whether a live object is a part of Flux, which no set prunes. With Flux's CRDs or
// its Namespace, every release would go.
func IsOwnPart(live metav1.Object) bool {
	o, known := live.(*object.Object)
	if u, isFull := live.(*unstructured.Unstructured); isFull {
		o, known = object.FromUnstructured(u), true
	}
	if !known {
		return false
	}
	kind := o.Ref().GroupKind()
	return Displaced(o) || (kind == object.CRD && strings.HasSuffix(o.Name, ".fluxcd.io")) ||
		(kind == object.Namespace && o.Labels["app.kubernetes.io/part-of"] == "flux")
}

// HeldBack is the warning for the displaced objects that a field of a set's spec gives.
func HeldBack(refs []object.Ref, field string) addon.Warning {
	const warning = "these objects would install Flux, which Keelson replaces, so they are neither applied nor pruned: "
	var names []string
	for _, ref := range slices.SortedFunc(slices.Values(refs), object.Compare) {
		if ref.GroupKind() != object.CRD {
			names = append(names, ref.String())
		}
	}
	if crds := len(refs) - len(names); crds > 0 {
		names = append(names, fmt.Sprintf("%d of its CRDs", crds))
	}
	return addon.Warning{Field: []string{"spec", field}, Message: warning + strings.Join(names, ", "), Kind: warning}
}
