package explain

import (
	"strings"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// Answer says why an add-on is not ready.
type Answer struct {
	Account
	// Summary tells the whole chain in one sentence.
	Summary string `json:"summary"`
	// Chain leads from the add-on to the root cause.
	Chain []Link `json:"chain"`
	// Log holds the last lines of the failing container.
	Log string `json:"log,omitempty"`
}

// Link is one add-on or object on the way to a cause.
type Link struct {
	object.Ref
	State   addon.State `json:"state"`
	Message string      `json:"message,omitempty"`
}

// Why follows an add-on's waits to the first thing that waits for nothing else.
func (c *Cluster) Why(ref object.Ref) Answer {
	refs := c.chain(ref)
	root := refs[len(refs)-1]
	answer := Answer{Account: c.Account(ref), Log: c.subjects[root].log, Summary: c.summary(refs)}
	for i, each := range refs {
		link := Link{Ref: each, State: c.subjects[each].Shown(), Message: c.subjects[each].Message}
		if each != root {
			link.Message = "waits for " + c.shortName(refs[i+1])
			if reasons := reasonsBetween(c.graph().Edges(each), refs[i+1]); reasons != "" {
				link.Message += " (" + reasons + ")"
			}
		}
		answer.Chain = append(answer.Chain, link)
	}
	return answer
}

// shortName is as in the engine's messages.
func (c *Cluster) shortName(ref object.Ref) string {
	if c.subjects[ref].row != nil {
		return ref.Name
	}
	return ref.String()
}

func (c *Cluster) summary(refs []object.Ref) string {
	text := c.shortName(refs[0])
	for i, ref := range refs[1:] {
		if i > 0 {
			text += ", which"
		}
		text += " waits for " + c.shortName(ref)
	}
	root := refs[len(refs)-1]
	switch status := c.subjects[root]; {
	case c.Standing(root).Ready:
		return text + " is ready"
	case status.Message == "":
		return text + ": " + strings.ToLower(string(status.State))
	default:
		return text + ": " + status.About(root)
	}
}
