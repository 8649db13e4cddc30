// Package explain turns where add-ons stand into answers for a person: why one is not ready, what
// to do about it, how add-ons depend on each other, and what has happened to one.
package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

// Answer says why an add-on is not ready.
type Answer struct {
	Ready bool `json:"ready"`
	// Summary tells the whole chain in one sentence.
	Summary string `json:"summary"`
	// Chain leads from the add-on to the root cause.
	Chain []Link `json:"chain"`
	// Cause names the sort of the root cause, such as "ImagePull".
	Cause string `json:"cause,omitempty"`
	// Log holds the last lines of the failing container.
	Log string `json:"log,omitempty"`
	// Next is the step to take.
	Next string `json:"next,omitempty"`
}

// Link is one add-on or object on the way to a cause.
type Link struct {
	object.Ref
	State   addon.State `json:"state"`
	Message string      `json:"message,omitempty"`
}

// subject is an add-on or a member of a set.
type subject struct {
	addon.Status
	waitsFor object.Ref
	log      string
}

// Cluster answers questions about one snapshot.
type Cluster struct {
	graph    *graph.Graph
	subjects map[object.Ref]subject
}

// Of prepares a snapshot for questions.
func Of(snapshot engine.Snapshot) *Cluster {
	c := &Cluster{graph: snapshot.Graph(), subjects: map[object.Ref]subject{}}
	for _, row := range snapshot.Rows {
		c.subjects[row.Ref] = subject{row.Status, row.WaitsFor, row.Log}
	}
	for _, row := range snapshot.Rows {
		if row.Set == nil {
			continue
		}
		for _, member := range row.Set.Members {
			// An add-on whose object could not be written knows less of that than its set does.
			if own, known := c.subjects[member.Ref]; !known || (member.State == addon.Failed && own.State != addon.Failed) {
				c.subjects[member.Ref] = subject{Status: member.Status, log: member.Log}
			}
		}
	}
	return c
}

// Why follows an add-on's waits to the first thing that waits for nothing else.
func (c *Cluster) Why(ref object.Ref) Answer {
	refs := []object.Ref{ref}
	for next, found := c.blocker(ref); found && !slices.Contains(refs, next); next, found = c.blocker(next) {
		refs = append(refs, next)
	}
	root := refs[len(refs)-1]
	answer := Answer{Ready: c.subjects[ref].Ready, Log: c.subjects[root].log, Summary: c.summary(refs)}
	for i, each := range refs {
		link := Link{Ref: each, State: c.subjects[each].State, Message: c.subjects[each].Message}
		if each != root {
			link.Message = "waits for " + c.name(refs[i+1])
			if reasons := reasonsBetween(c.graph.Edges(each), refs[i+1]); reasons != "" {
				link.Message += " (" + reasons + ")"
			}
		}
		answer.Chain = append(answer.Chain, link)
	}
	if !answer.Ready {
		answer.Cause, answer.Next = advise(root, c.subjects[root].Status)
	}
	return answer
}

// blocker returns the unready add-on or object that one waits for.
func (c *Cluster) blocker(ref object.Ref) (object.Ref, bool) {
	own := c.subjects[ref]
	unready := func(other object.Ref) bool {
		s, known := c.subjects[other]
		return known && !s.Ready && other != ref
	}
	switch {
	case own.Ready:
		return object.Ref{}, false
	case unready(own.waitsFor):
		return own.waitsFor, true
	case own.State != addon.Waiting:
		return object.Ref{}, false
	}
	// The wait is another process's, which records no dependency that the add-on declares. Like the
	// engine, this prefers one that has stalled.
	var first object.Ref
	for _, edge := range c.graph.Edges(ref) {
		if edge.Reason == graph.Contains || !unready(edge.To) {
			continue
		}
		if c.subjects[edge.To].Stalled {
			return edge.To, true
		}
		first = cmp.Or(first, edge.To)
	}
	return first, first != object.Ref{}
}

// name is short for an add-on, as in the engine's messages.
func (c *Cluster) name(ref object.Ref) string {
	if node, _ := c.graph.Node(ref); node.Addon {
		return ref.Name
	}
	return ref.String()
}

func (c *Cluster) summary(refs []object.Ref) string {
	text := c.name(refs[0])
	for i, ref := range refs[1:] {
		if i > 0 {
			text += ", which"
		}
		text += " waits for " + c.name(ref)
	}
	root := refs[len(refs)-1]
	switch status := c.subjects[root]; {
	case status.Ready:
		return text + " is ready"
	case status.Message == "":
		return text + ": " + strings.ToLower(string(status.State))
	default:
		return text + ": " + strings.TrimPrefix(status.Message, root.String()+" ")
	}
}
