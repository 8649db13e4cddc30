package takeover

import (
	"context"
	"slices"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
)

// refreshLastApplied blanks a label, which kraan restores by writing each object anew. Kraan removes a field only
// if kubectl's last-applied annotation has it, and Keelson does not keep that annotation up to date.
const refreshLastApplied = "kubectl label helmreleases.helm.toolkit.fluxcd.io,helmrepositories.source.toolkit.fluxcd.io --all-namespaces" +
	" --selector " + kraan.LabelLayer + " --overwrite " + kraan.LabelLayer + "="

// inspectKraan pins on each layer the namespace that kraan gave to what names none.
func (t *Takeover) inspectKraan(ctx context.Context) error {
	at := slices.IndexFunc(t.Workloads, func(w *Workload) bool { return w.controller == kraanController })
	for i, o := range t.addons {
		if at >= 0 && o.Ref().Kind == kraan.AddonsLayerKind && o.Annotations[kraan.AnnotationNamespace] == "" {
			t.annotate(i, kraan.AnnotationNamespace, t.Workloads[at].settings.runtimeNamespace())
		}
	}
	if slices.Contains(t.APIs, kraanController.api) {
		t.WayBack = append(t.WayBack, refreshLastApplied)
	}
	return t.inspectFlux(ctx)
}
