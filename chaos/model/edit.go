package model

import (
	"maps"
	"slices"
	"strings"
)

// A Verb is a sort of edit.
type Verb string

// The verbs, each with the operands that it takes.
const (
	Add    Verb = "add"    // NAME OWNER
	Change Verb = "edit"   // CONFIGMAP
	Remove Verb = "remove" // NAME, with all that it owns
	Rename Verb = "rename" // NAME NEW-NAME
	Move   Verb = "move"   // NAME OWNER
	Depend Verb = "depend" // ADDON DEPENDENCY, or ADDON alone to drop its dependency
	Set    Verb = "set"    // NAME OPTION
	Unset  Verb = "unset"  // NAME OPTION
	Repair Verb = "repair" // Takes every failure out
	Revert Verb = "revert" // Goes back to the commit before the last
)

var verbs = []Verb{Add, Change, Remove, Rename, Move, Depend, Set, Unset, Repair, Revert}

// An Edit is one change within a commit.
type Edit struct {
	Verb          Verb
	Name, Operand string
}

func (e Edit) String() string {
	return strings.TrimSpace(string(e.Verb) + " " + e.Name + " " + e.Operand)
}

// apply returns the state after the edit; earlier is the one that Revert goes back to. An edit that
// does not fit the state changes nothing, so a history stays valid whatever is taken out of it.
func (e Edit) apply(s, earlier State) State {
	next := maps.Clone(s)
	item, exists := s[e.Name]
	switch {
	case e.Verb == Revert:
		return earlier
	case e.Verb == Repair:
		for name, item := range s {
			next[name] = item.without(failures...)
		}
	case e.Verb == Add && !exists:
		next[e.Name] = Item{Owner: e.Operand}
	case !exists:
	case e.Verb == Remove:
		next.remove(e.Name)
	case e.Verb == Rename && !s.has(e.Operand) && KindOf(e.Operand) == KindOf(e.Name):
		next.rename(e.Name, e.Operand)
	default:
		next[e.Name] = e.applyTo(item)
	}
	if !next.valid() {
		return s
	}
	return next
}

func (e Edit) applyTo(item Item) Item {
	switch option := Option(e.Operand); {
	case e.Verb == Change && KindOf(e.Name) == ConfigMap:
		item.Value++
	case e.Verb == Move:
		item.Owner = e.Operand
	case e.Verb == Depend:
		item.DependsOn = e.Operand
	case e.Verb == Set:
		item.Options = slices.Sorted(slices.Values(append(item.without(option).Options, option)))
	case e.Verb == Unset:
		item = item.without(option)
	}
	return item
}

func (s State) remove(name string) {
	for _, member := range s.Members(name) {
		s.remove(member)
	}
	delete(s, name)
	s.redirect(name, "")
}

func (s State) rename(from, to string) {
	s[to] = s[from]
	delete(s, from)
	s.redirect(from, to)
}

// redirect replaces a name wherever an item refers to it.
func (s State) redirect(from, to string) {
	for name, item := range s {
		if item.Owner == from {
			item.Owner = to
		}
		if item.DependsOn == from {
			item.DependsOn = to
		}
		s[name] = item
	}
}
