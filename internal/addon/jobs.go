package addon

import (
	"github.com/keelson-dev/keelson/internal/object"
)

// Jobs says how Kubernetes Jobs run Helm for a release, in place of this process. The engine still orders the
// release among the others, guards its removal, and judges and repairs what it installs.
type Jobs struct {
	// Wanted is false where Helm is to run in this process. The objects of earlier Jobs are then removed.
	Wanted bool
	// ForeignImage says that the Job may not run Keelson, and so may upgrade a release that is up to date.
	ForeignImage bool
	// Install makes the release what is asked for. It is told of the Job that exists, if any, and
	// whether a failure must leave the release installed.
	Install func(existing *object.Object, protected bool) JobResources
	// Installs reports whether a Job is for the release that the spec names now.
	Installs func(job *object.Object) bool
	// Uninstall removes it.
	Uninstall func(allowDataLoss bool) JobResources
}

// JobResources is one Job, with the objects that it needs.
type JobResources struct {
	Job object.Ref
	// HostAccess names what the Job's pod gets of its node, such as the host's network. It is empty for most.
	HostAccess string
	// Objects include the Job. Their Inventory names all that the add-on may have from any Job so far.
	Objects ObjectSet
	// Begun is sent when the Job is created, and Finished once the release is gone.
	Begun, Finished Event
}

// AnnotationJobMode is on an add-on from before its first Job until its last one is removed.
const AnnotationJobMode = "keelson.dev/delegated"
