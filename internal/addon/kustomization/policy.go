package kustomization

import (
	"path"
	"slices"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
)

// marked reports whether an object has one of Flux's keys as a label or an annotation.
func marked(o metav1.Object, key, value string) bool {
	return strings.EqualFold(o.GetLabels()[keyPrefix+key], value) || strings.EqualFold(o.GetAnnotations()[keyPrefix+key], value)
}

func policyOf(force bool) func(object.Ref, *object.Object, *object.Object) addon.ObjectPolicy {
	return func(_ object.Ref, desired, live *object.Object) addon.ObjectPolicy {
		if desired == nil {
			return addon.ObjectPolicy{OnConflict: addon.Yield}
		}
		either := func(key, value string) bool {
			return marked(desired, key, value) || (live != nil && marked(live, key, value))
		}
		return addon.ObjectPolicy{
			OnConflict: addon.Yield, NoUpdate: exemptedByHand(desired, live),
			Ignore: either("ssa", "ignore") || either("reconcile", "disabled") ||
				(live == nil && displaced(desired)) || (live != nil && marked(desired, "ssa", "ifnotpresent")),
			Recreate:      force || either("force", "enabled"),
			DropHandEdits: !either("ssa", "merge"),
			KeepHandEdits: either("ssa", "merge"),
		}
	}
}

// exemptedByHand names the mark that keeps an object from being updated, if only the live object has it.
func exemptedByHand(desired, live *object.Object) string {
	if live == nil || marked(desired, "ssa", "ifnotpresent") {
		return ""
	}
	for _, mark := range [][2]string{{"reconcile", "disabled"}, {"ssa", "ignore"}} {
		if marked(live, mark[0], mark[1]) && !marked(desired, mark[0], mark[1]) {
			return "it is marked with " + keyPrefix + mark[0] + ": " + mark[1]
		}
	}
	return ""
}

// spared reports whether a live object outlives its manifest. Flux's CRDs and its Namespace do,
// since every release would go with them.
func spared(live metav1.Object) bool {
	if marked(live, "prune", "disabled") || marked(live, "reconcile", "disabled") || marked(live, "ssa", "ignore") {
		return true
	}
	o, known := live.(*object.Object)
	if u, isFull := live.(*unstructured.Unstructured); isFull {
		o, known = object.FromUnstructured(u), true
	}
	if !known {
		return false
	}
	kind := o.Ref().GroupKind()
	return displaced(o) || (kind == object.CRD && strings.HasSuffix(o.Name, ".fluxcd.io")) ||
		(kind == object.Namespace && o.Labels["app.kubernetes.io/part-of"] == "flux")
}

const operatorGroup = "fluxcd.controlplane.io"

var (
	servedGroups = []string{fluxapi.Kustomization.Group, fluxapi.HelmRelease.Group, fluxapi.GitRepository.Group, fluxapi.ArtifactGenerator.Group}
	// The operator would put the four controllers back.
	displacedImages = []string{"source-controller", "kustomize-controller", "helm-controller", "source-watcher", "flux-operator"}
	displacedCharts = []string{"flux2", "flux-operator", "flux-instance"}
)

// OriginalOf implements addon.OriginalRecognizer.
func (f *Frontend) OriginalOf(o *object.Object) string {
	if displaced(o) {
		return "Flux"
	}
	return ""
}

// displaced reports whether an object is, or would install, a part of Flux whose work Keelson does.
func displaced(o *object.Object) bool {
	switch o.Ref().GroupKind() {
	case object.CRD:
		_, group, _ := strings.Cut(o.Name, ".")
		return slices.Contains(servedGroups, group)
	case schema.GroupKind{Group: operatorGroup, Kind: "FluxInstance"}:
		return true
	case object.Deployment:
		pod := o.PodSpec()
		for i := 0; pod != nil && i < len(pod.Containers); i++ {
			image := pod.Containers[i].Image
			// A mirror may have dropped the project from the path. k3s has a helm-controller too.
			if slices.Contains(displacedImages, imageName(image)) && (strings.Contains(image, "fluxcd/") || o.Labels["app.kubernetes.io/part-of"] == "flux") {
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

// imageName returns the last part of an image's path.
func imageName(image string) string {
	name, _, _ := strings.Cut(strings.ReplaceAll(path.Base(image), "@", ":"), ":")
	return name
}

// unserved lists the kinds of Flux's other controllers.
var unserved = sync.OnceValue(func() (kinds []schema.GroupKind) {
	for group, names := range map[string][]string{
		"notification.toolkit.fluxcd.io": {"Alert", "Provider", "Receiver"},
		"image.toolkit.fluxcd.io":        {"ImageRepository", "ImagePolicy", "ImageUpdateAutomation"},
		"helm.fluxcd.io":                 {"HelmRelease"}, // Flux 1
		operatorGroup:                    {"ResourceSet", "ResourceSetInputProvider"},
	} {
		for _, name := range names {
			kinds = append(kinds, schema.GroupKind{Group: group, Kind: name})
		}
	}
	return append(kinds, flux.UnservedSourceKinds().GroupKinds()...)
})
