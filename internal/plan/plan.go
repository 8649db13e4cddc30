// Package plan works out what applying a folder would change, as data. It writes nothing: the server
// is asked by dry runs. Secrets are masked as a plan is made, so no printer can leak one.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
)

// Action is what would be done to an add-on or an object.
type Action string

// An add-on is upgraded where an object is updated, and removed where an object is deleted.
const (
	Nothing Action = "nothing"
	Create  Action = "create"
	Upgrade Action = "upgrade"
	Update  Action = "update"
	Adopt   Action = "adopt"
	Move    Action = "move"
	Remove  Action = "remove"
	Delete  Action = "delete"
	// Run is for a Helm hook.
	Run Action = "run"
)

// Plan is what applying a folder would do.
type Plan struct {
	// Set is the name of the folder's AddonSet.
	Set string `json:"set"`
	// Summary counts the add-ons by action.
	Summary map[Action]int `json:"summary"`
	// Addons come in the order of installation, and then those to be removed. A set lists its plain objects.
	Addons []*Addon `json:"addons"`

	// Consent is what --allow-data-loss covers: the objects whose data goes, and the add-ons that are removed.
	// Heirs has, for each object that is let go, the AddonSet outside the plan that gets it. Neither is masked.
	Consent []object.Ref              `json:"-"`
	Heirs   map[object.Ref]object.Ref `json:"-"`
	// Readers has the sets outside the command that follow an add-on which it changes, with what they delete. It is not masked.
	Readers []Removal `json:"-"`
	// Withdrawn lists the dropped objects that only lose Keelson's fields. It is not masked either.
	Withdrawn []object.Ref `json:"-"`
}

// Addon is what would happen to one add-on.
type Addon struct {
	object.Ref
	Action Action `json:"action"`
	// Detail says in a few words what the action amounts to.
	Detail string `json:"detail,omitempty"`
	// NewRevision says that Helm would install or upgrade the add-on's release.
	NewRevision bool `json:"newRevision,omitempty"`
	// Uninstalls lists the Helm releases that an add-on which stays would uninstall. Notes says why.
	Uninstalls []object.Ref `json:"uninstalls,omitempty"`
	// Values names the Helm values that change, and never their contents.
	Values []string `json:"values,omitempty"`
	// KnownAfterApply says why the objects may not be all that changes.
	KnownAfterApply string   `json:"knownAfterApply,omitempty"`
	Objects         []Change `json:"objects,omitempty"`
	// Drifted lists the objects that differ from their manifests, and that applying leaves so.
	Drifted []Drift  `json:"drifted,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Risks   []Risk   `json:"risks,omitempty"`
}

// Change is what would happen to one object.
type Change struct {
	object.Ref
	Action Action `json:"action"`
	// From is the owner that a moved or adopted object has now, if any.
	From   string  `json:"from,omitempty"`
	Fields []Field `json:"fields,omitempty"`
	// Regenerated names fields that get a new value at every upgrade, such as a random password.
	Regenerated []string `json:"regenerated,omitempty"`
	// KnownAfterApply says why the server could not be asked, so that Fields compares manifests only.
	KnownAfterApply string `json:"knownAfterApply,omitempty"`
}

// Field is one difference within an object.
type Field struct {
	Path string `json:"path"`
	// Before is nil for a field that is added, and After for one that is removed.
	Before any `json:"before,omitempty"`
	After  any `json:"after,omitempty"`
}

// Risk is a change that hurts, or that would fail.
type Risk struct {
	Kind    RiskKind   `json:"kind"`
	Object  object.Ref `json:"object"`
	Message string     `json:"message"`
	// fails is set if the cluster does not become as the manifests say, and refuses if the command does not even begin.
	fails, refuses bool
}

// RiskKind is the sort of a risk.
type RiskKind string

// The sorts of risk.
const (
	Restart        RiskKind = "restart"
	Immutable      RiskKind = "immutable"
	OtherOwner     RiskKind = "otherOwner"
	DataLoss       RiskKind = "dataLoss"
	DroppedVersion RiskKind = "droppedVersion"
	Refused        RiskKind = "refused"
	// RunningHook is a hook of an abandoned upgrade, which a rollback leaves running.
	RunningHook RiskKind = "runningHook"
	// Unapplied is a difference from the manifests that apply leaves, and fails for.
	Unapplied RiskKind = "unapplied"

	// Only Compare flags the rest, which a reviewer should see first.
	Version   RiskKind = "version"
	Image     RiskKind = "image"
	Deletion  RiskKind = "deletion"
	CRDChange RiskKind = "crd"
	Rights    RiskKind = "rights"
)

const restartMessage = "its pods will restart"

// Changes reports whether applying would do anything.
func (p *Plan) Changes() bool { return p.Summary[Nothing] < len(p.Addons) }

// Differs reports whether the cluster is not as the manifests say, whether or not applying would change that.
func (p *Plan) Differs() bool {
	return p.Changes() || len(p.Refusals()) > 0 || slices.ContainsFunc(p.Addons, func(planned *Addon) bool {
		return slices.ContainsFunc(planned.Risks, func(risk Risk) bool { return risk.Kind == Unapplied })
	})
}

// notDeleted begins the message of a deletion that the prune guard refuses.
const notDeleted = "is not deleted, because "

// Refusals returns the risks for which the command changes nothing.
func (p *Plan) Refusals() (reasons []error) {
	for _, planned := range p.Addons {
		for _, risk := range planned.Risks {
			if risk.refuses {
				reasons = append(reasons, risk.Refusal())
			}
		}
	}
	return reasons
}

// Fails reports whether the risk keeps the cluster from becoming as the manifests say.
func (r Risk) Fails() bool { return r.fails }

// KeepsObject reports whether the risk is only that the prune guard keeps an object.
func (r Risk) KeepsObject() bool { return strings.HasPrefix(r.Message, notDeleted) }

// Refusal is nil unless the command changes nothing because of the risk.
func (r Risk) Refusal() error {
	switch cause, isLoss := strings.CutPrefix(r.Message, notDeleted); {
	case !r.refuses:
		return nil
	case isLoss:
		return errors.New(cause)
	}
	return fmt.Errorf("%s %s", r.Object, r.Message)
}

// Deletes reports whether applying would delete anything.
func (p *Plan) Deletes() bool { return len(p.Deleted()) > 0 }

// Deleted lists the objects that applying would delete.
func (p *Plan) Deleted() (refs []object.Ref) {
	for _, planned := range p.Addons {
		for _, change := range planned.Objects {
			if change.Action == Delete {
				refs = append(refs, change.Ref)
			}
		}
	}
	return refs
}
