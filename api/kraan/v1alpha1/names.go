package v1alpha1

// The states of a layer. Each is also the type and the reason of its one condition.
const (
	HoldCondition         string = "Hold"
	PendingCondition      string = "Pending"
	K8sVersionCondition   string = "K8sVersion"
	PruningCondition      string = "Pruning"
	ApplyPendingCondition string = "ApplyPending"
	ApplyingCondition     string = "Applying"
	DeployedCondition     string = "Deployed"
	FailedCondition       string = "Failed"
	// DeletedCondition appears in metrics, and is never stored.
	DeletedCondition string = "Deleted"
)

// The statuses of a Resource, besides the reasons of a HelmRelease's Ready condition.
const (
	NotDeployed string = "NotDeployed"
	Deployed    string = "Deployed"
)

// The fixed messages of the states, which people's scripts match.
const (
	AddonsLayerHoldMsg         string = "AddonsLayer is on hold, preventing execution"
	AddonsLayerK8sVersionMsg   string = "AddonsLayer is waiting for the required K8sVersion"
	AddonsLayerPruningMsg      string = "AddonsLayer is being pruned"
	AddonsLayerApplyPendingMsg string = "Deployment of the AddonsLayer is pending because layers it is depends on are not deployed"
	AddonsLayerApplyingMsg     string = "AddonsLayer is being applied"
	AddonsLayerDeployedMsg     string = "HelmReleases in AddonsLayer are Deployed"
	AddonsLayerFailedMsg       string = "AddonsLayer failed"
)

// MaxConditions is there for programs that name it. A layer has one condition.
const MaxConditions = 10

// Kraan's marks on a layer and on its objects.
const (
	// AddonsFinalizer keeps a layer until its objects are adopted or deleted.
	AddonsFinalizer = "finalizers.kraan.io"
	// LabelLayer names the layer that an object belongs to.
	LabelLayer = "kraan/layer"
	// LabelOrphaned holds the time at which an object left its layer, in OrphanedLayout.
	LabelOrphaned = "orphaned"
	// OrphanedLayout is RFC 3339 in UTC, with dots for the colons that a label cannot hold.
	OrphanedLayout = "2006-01-02T15.04.05Z"
	// AnnotationUpdateVersion set to "true" gives a HelmRelease the layer's version as the value kraanVersion.
	AnnotationUpdateVersion = "kraan.updateVersion"
	// AnnotationSuspendedByHold marks a HelmRelease that is suspended only because its layer is on hold.
	AnnotationSuspendedByHold = "kraan/suspended-by-hold"
)

// Keelson's annotations on a layer. Keelson sets those that are missing.
const (
	// AnnotationKinds is KindsAll, or KindsKraan for a layer that was taken over.
	AnnotationKinds = "keelson.dev/layer-kinds"
	// KindsAll applies every object of the folder.
	KindsAll = "all"
	// KindsKraan only reports the objects that kraan passed over.
	KindsKraan = "kraan"
	// AnnotationNamespace is the namespace of the source and the objects that name none.
	AnnotationNamespace = "keelson.dev/default-namespace"
	// AnnotationWarnings lists what is not honoured. The status has no room for that.
	AnnotationWarnings = "keelson.dev/warnings"
)
