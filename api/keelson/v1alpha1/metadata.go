package v1alpha1

const (
	// AnnotationDependsOn lists what must be ready before an object, as "Kind/namespace/name, ...".
	// Kind and namespace may be left out where the rest is unambiguous.
	AnnotationDependsOn = "keelson.dev/depends-on"
	// AnnotationAllowDataLoss set to "true" on an add-on or an object consents to deletions that
	// lose data, such as those of a PersistentVolumeClaim, its owner, or a Namespace with content.
	AnnotationAllowDataLoss = "keelson.dev/allow-data-loss"
	// AnnotationSuspend set to "true" stops Keelson from changing an add-on.
	AnnotationSuspend = "keelson.dev/suspend"
	// AnnotationRetry asks for another attempt each time its value changes.
	AnnotationRetry = "keelson.dev/retry-requested-at"
	// AnnotationNetwork set to "true" or "false" says whether an add-on provides the pod network.
	AnnotationNetwork = "keelson.dev/network"
	// AnnotationLeaveOut lists kinds, as "Kind.group, ...", whose objects may be left out while the cluster has
	// no CRD for them. It holds for the object that has it, and for all below an add-on that has it.
	AnnotationLeaveOut = "keelson.dev/leave-out"
	// AnnotationResetValues set to "true" lets a HelmChart without values drop those of a release that it adopted.
	AnnotationResetValues = "keelson.dev/reset-values"
	// AnnotationContent is set by `keelson apply` on an add-on whose chart came from a local path.
	// It names the stored copy.
	AnnotationContent = "keelson.dev/content"

	// AnnotationBundle is set by `keelson apply --bundle` on each add-on that fetches, or that applies others which do.
	// It names the stored pins that answer in place of the servers.
	AnnotationBundle = "keelson.dev/bundle"

	// Finalizer keeps an object until what it installed is removed.
	Finalizer = "keelson.dev/finalizer"

	// SystemNamespace holds Keelson's lease and the stored content of AddonSets.
	SystemNamespace = "keelson-system"
)
