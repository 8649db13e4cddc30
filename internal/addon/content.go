package addon

import "github.com/keelson-dev/keelson/internal/release"

// Content is what an add-on installs: a *Release, an *ObjectSet, an Artifact or a Task.
type Content interface{ isContent() }

func (*Release) isContent()   {}
func (*ObjectSet) isContent() {}
func (Artifact) isContent()   {}
func (Task) isContent()       {}

// Release is a Helm release.
type Release struct {
	*release.Spec
	// Failures is a count from the object's status, which outlives the release's own record.
	Failures release.FailureCount
	// Jobs, if set, can run Helm in place of this process.
	Jobs *Jobs
}

// Artifact is the content of an add-on that installs nothing, such as a source.
type Artifact struct {
	// Value, if any, is offered to other add-ons through Env.Artifact, also beside an error of Build.
	// They are built again when it is no longer == the last one.
	Value any
	// Outage is set while a cache stands in for the server. The Value can be used, and the add-on is Degraded.
	Outage bool
}

func contentAs[T Content](u *Unit) (content T) {
	if u != nil {
		content, _ = u.Content.(T)
	}
	return content
}

// Release returns the unit's release, or nil. The unit may be nil.
func (u *Unit) Release() *Release { return contentAs[*Release](u) }

// Objects returns the unit's set, or nil. The unit may be nil.
func (u *Unit) Objects() *ObjectSet { return contentAs[*ObjectSet](u) }

// Artifact returns what the unit offers, or nil. The unit may be nil.
func (u *Unit) Artifact() any { return contentAs[Artifact](u).Value }
