package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Standing is the part of an Account that is cheap enough for each line of progress.
type Standing struct {
	State   addon.State `json:"state,omitempty"`
	Ready   bool        `json:"ready"`
	Stalled bool        `json:"stalled,omitempty"`
	// Message gives the cause only at the add-on that has it. The others point there.
	Message string `json:"message,omitempty"`
	// Cause names the sort of the root cause, such as "ImagePull", and Root is the ID of the add-on that has it.
	Cause string `json:"cause,omitempty"`
	Root  string `json:"root,omitempty"`
}

// Account is what every command, the metrics and the page say of an add-on.
type Account struct {
	Standing
	// Object is the object of the root add-on that is not ready.
	Object object.Ref `json:"object,omitzero"`
	// Since is when the add-on became ready or stopped being so, if its stored status tells.
	Since time.Time `json:"since,omitzero"`
	// Stored says how and why the status that kubectl shows differs, if it does.
	Stored string `json:"stored,omitempty"`
	// Next is the step to take.
	Next string `json:"next,omitempty"`
}

// Root returns the add-on that has the cause of another's wait, or else that add-on itself.
func (c *Cluster) Root(ref object.Ref) object.Ref { return cmp.Or(c.subjects[c.root(ref)].holder, ref) }

// NeedsAttention reports whether the cause of an add-on's wait is one that a person should look at.
func (c *Cluster) NeedsAttention(ref object.Ref) bool {
	root := c.root(ref)
	cause, _ := c.advise(root)
	return !c.Standing(root).Ready && (c.subjects[root].InTrouble() || cause != string(c.subjects[root].State))
}

// SharesSourceFailure reports whether an add-on cannot fetch from a source that it depends on, and that says the same of itself.
func (c *Cluster) SharesSourceFailure(ref object.Ref) bool {
	cause := c.subjects[ref].Cause.Type
	return (cause == fault.SourceUnreachable || cause == fault.SourceRefused) && slices.ContainsFunc(c.graph().Edges(ref), func(edge graph.Edge) bool {
		return edge.Reason != graph.Contains && c.subjects[edge.To].Cause.Type == cause
	})
}

// Standing says where an add-on or a member of a set stands.
func (c *Cluster) Standing(ref object.Ref) Standing {
	own := c.subjects[ref]
	state := cmp.Or(own.Shown(), addon.Checking) // The graph may be a moment ahead of the rows.
	standing := Standing{State: state, Ready: own.Ready && state != addon.Degraded, Stalled: own.Stalled, Message: own.Message}
	if standing.Ready {
		return standing
	}
	root := c.root(ref)
	standing.Cause, _ = c.advise(root)
	standing.Root = c.Root(ref).ID()
	if root != ref && state != addon.Checking {
		standing.Message = c.pointer(ref, root)
	}
	return standing
}

// pointer is the message of a subject whose cause is further down its chain.
func (c *Cluster) pointer(ref, root object.Ref) string {
	own, cause := c.subjects[ref], c.subjects[root]
	next, _ := c.blocker(ref)
	switch {
	case cause.holder == ref && next == own.waitsFor:
		return own.Message
	case cause.holder == ref:
		return root.String() + " " + cause.About(root)
	}
	// The engine's own words also say what the wait is for, such as a CRD.
	text, _, _ := strings.Cut(own.Message, ": ")
	if next != own.waitsFor || !strings.HasPrefix(text, "waits for ") {
		text = "waits for " + c.shortName(next)
	}
	// Naming a root that is only on its way would change every line of a chain at each step.
	if cause.holder != next && cause.InTrouble() {
		text += "; the cause is in " + c.Name(cause.holder)
	}
	return text
}

// Account is Standing with what a person does about it.
func (c *Cluster) Account(ref object.Ref) Account {
	own, account := c.subjects[ref], Account{Standing: c.Standing(ref)}
	if own.row != nil && own.row.Object != nil && account.State != addon.Checking && account.State != addon.Ignored {
		account.Since, account.Stored = c.compareWithStored(own, account.Ready)
	}
	if account.Ready {
		return account
	}
	root := c.root(ref)
	_, account.Next = c.advise(root)
	switch cause := c.subjects[root]; {
	case cause.row == nil:
		account.Object = root
	case cause.Cause.Undone:
	case cause.Applied:
		account.Object = cmp.Or(cause.Cause.In, cause.waitsFor)
	default:
		account.Object = cause.Cause.In
	}
	return account
}

// compareWithStored returns the time of the stored status if that agrees on readiness, and else why it does not.
func (c *Cluster) compareWithStored(own subject, ready bool) (since time.Time, differs string) {
	stored := own.row.Object
	state, _, changed := addon.StoredState(stored)
	switch {
	case state == addon.Checking:
		return since, ""
	case (state == addon.Ready) == ready:
		// The conditions of k3s's API have no time.
		return cmp.Or(changed, stored.Reported).UTC(), ""
	case own.ReadyByAPI && !own.Ready:
		return since, "kubectl shows it as ready, which in its API only means applied"
	case !c.viewer.NoOperator:
		return since, "" // The status is about to be written.
	case ready:
		return since, fmt.Sprintf("kubectl shows it as not ready, but that status is from %s; no operator has run since", stored.Reported.UTC().Format(time.RFC3339))
	}
	return since, fmt.Sprintf("kubectl shows it as ready, but that status is from %s; no operator has run since", stored.Reported.UTC().Format(time.RFC3339))
}
