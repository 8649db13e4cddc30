package model

import "slices"

// Shrink returns a short history that still fails. It keeps each simplification for which fails
// holds, until none is left. fails is asked about each history once.
func Shrink(h History, fails func(History) bool) History {
	h = h.normalized()
	tried := map[string]bool{h.String(): true}
	for shrunk := true; shrunk; {
		shrunk = false
		// After a success the search goes on from the same place, since the earlier ones have just failed.
		for at, candidates := 0, h.simpler(); at < len(candidates); {
			candidate := candidates[at].normalized()
			text := candidate.String()
			isNew := !tried[text] && candidate.size() < h.size()
			tried[text] = true
			if isNew && fails(candidate) {
				h, candidates, shrunk = candidate, candidate.simpler(), true
			} else {
				at++
			}
		}
	}
	return h
}

// size falls with each simplification, so shrinking ends.
func (h History) size() int {
	size := slices.Index(modes, h.Mode)
	for _, step := range h.Steps {
		size += 1 + len(step.Edits) + min(step.Cut.Write, 1)
	}
	return size
}

// simpler lists the histories that are one change simpler, the largest changes first.
func (h History) simpler() []History {
	var candidates []History
	replace := func(from, to int, steps ...Step) {
		candidates = append(candidates, History{h.Mode, slices.Concat(h.Steps[:from], steps, h.Steps[to:])})
	}
	for i := range slices.Backward(h.Steps) {
		replace(i, i+1)
	}
	for i, step := range h.Steps {
		replace(i, i+1, Step{Edits: step.Edits})
	}
	for i, next := range h.Steps[1:] {
		replace(i, i+2, Step{slices.Concat(h.Steps[i].Edits, next.Edits), next.Cut})
	}
	for i, step := range h.Steps {
		for j := range step.Edits {
			replace(i, i+1, Step{slices.Concat(step.Edits[:j], step.Edits[j+1:]), step.Cut})
		}
	}
	for _, name := range h.added() {
		candidates = append(candidates, h.withTopFor(name))
	}
	return append(candidates, History{Apply, h.Steps})
}

func (h History) added() (names []string) {
	for _, step := range h.Steps {
		for _, edit := range step.Edits {
			if edit.Verb == Add && KindOf(edit.Name) != ConfigMap {
				names = append(names, edit.Name)
			}
		}
	}
	return names
}

// withTopFor leaves an add-on out, and gives Top what it would have owned.
func (h History) withTopFor(name string) History {
	result := History{Mode: h.Mode}
	for _, step := range h.Steps {
		step.Edits = slices.DeleteFunc(slices.Clone(step.Edits), func(edit Edit) bool { return edit.Name == name })
		for i, edit := range step.Edits {
			if edit.Operand == name {
				step.Edits[i].Operand = Top
			}
		}
		result.Steps = append(result.Steps, step)
	}
	return result
}
