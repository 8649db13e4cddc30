package v1

// AnnotationValuesFiles on a HelmChart lists values files, with commas between them, by their paths from the
// manifest's folder. Keelson merges them into valuesContent as it reads the manifest, and drops the annotation.
const AnnotationValuesFiles = "keelson.dev/values-files"

// Keys that k3s's helm-controller reads or writes, and that users' manifests and scripts rely on.
const (
	// AnnotationManagedBy names the controller that has claimed a HelmChart; others leave it alone.
	// Unlike the other keys, its domain has no "helm." part.
	AnnotationManagedBy = "helmcharts.cattle.io/managed-by"
	// AnnotationUnmanaged makes every controller ignore a HelmChart, whatever its value.
	AnnotationUnmanaged = "helmcharts.helm.cattle.io/unmanaged"
	// AnnotationChartURL records where chartContent came from. It only appears in events.
	AnnotationChartURL = "helm.cattle.io/chart-url"
	// AnnotationConfigHash holds the digest of a Job's inputs, on its pod template.
	AnnotationConfigHash = "helmcharts.helm.cattle.io/configHash"

	// LabelChart holds the HelmChart's name, on its Job and pod.
	LabelChart = "helmcharts.helm.cattle.io/chart"
	// LabelConfigHash holds the first 63 digits of that digest, on the Helm release record.
	LabelConfigHash = AnnotationConfigHash

	// Finalizer keeps a HelmChart until its release is uninstalled.
	Finalizer = "wrangler.cattle.io/on-helm-chart-remove"

	// ManagedByK3s is the AnnotationManagedBy value of the controller embedded in k3s and RKE2.
	ManagedByK3s = "helm-controller"
)
