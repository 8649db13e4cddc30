package addon

import (
	"slices"

	"github.com/keelson-dev/keelson/internal/object"
)

// Drift says what happens when a live object no longer matches its manifest. It is always shown.
type Drift struct {
	Mode DriftMode
	// Exempt, if set, returns a manifest as it is to be compared with live, which may be nil. It
	// returns nil for an object that may drift.
	Exempt func(desired, live *object.Object) *object.Object
	// Advice tells a person how to end drift that the mode does not repair.
	Advice string
}

// DriftMode is one of the constants below.
type DriftMode int

const (
	// RepairDrift restores the object.
	RepairDrift DriftMode = iota
	// ReportDrift leaves the object as it is, and lets the add-on's status say so.
	ReportDrift
	// ShowDrift leaves the status as it is too. Only Keelson's commands, metrics and page tell of the drift.
	ShowDrift
)

// Difference is the drift of one object. The objects have their secrets: plan.DriftOf makes it fit to be shown.
type Difference struct {
	Ref    object.Ref
	Remedy Remedy
	// Note is a sentence that names the object, and gives the way out if there is one. It has no secrets.
	Note string
	// Live is nil if the object is gone. Wanted is Live without the drift, or nil if that is not known.
	// All are nil if the difference is in a release's values.
	Manifest, Live, Wanted *object.Object
}

// Remedy says what will end a Difference.
type Remedy int

const (
	// ByPerson is for drift that stays until a person does what the note says.
	ByPerson Remedy = iota
	// ByEngine is for drift that the engine which acts on the add-on repairs.
	ByEngine
	// KeptByController is for fields that another controller has changed. They stay, and fail no command.
	KeptByController
)

// Unrepaired returns the drift for which the cluster does not count as what the manifests say.
func (o Outcome) Unrepaired() []Difference {
	return slices.DeleteFunc(slices.Clone(o.Differences), func(d Difference) bool { return d.Remedy == KeptByController })
}

// UpdateAdvice tells a person how to have an object with NoUpdate updated again. It is "" for any other.
func (p ObjectPolicy) UpdateAdvice() string {
	if p.NoUpdate == "" {
		return ""
	}
	return p.NoUpdate + "; remove that to allow updates"
}

// AdviceIgnoredByHand is the way out for an add-on that its live object has ignored, and its manifest has not.
const AdviceIgnoredByHand = "revert that change in the cluster, or make the same change in its manifest"
