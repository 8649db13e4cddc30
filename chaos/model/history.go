package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Mode is how commits reach the cluster.
type Mode string

// The modes. Without Git, a folder stands in for the source and is stored with the set.
const (
	// Apply runs `keelson apply --prune` for each commit, with no operator.
	Apply Mode = "apply"
	// ApplyGit pushes each commit first.
	ApplyGit Mode = "apply-git"
	// Operator and OperatorGit do the same while `keelson run` does the work.
	Operator    Mode = "operator"
	OperatorGit Mode = "operator-git"
	// Follow only pushes, and tells the operator to fetch as a webhook would.
	Follow Mode = "follow"
)

var modes = []Mode{Apply, ApplyGit, Operator, OperatorGit, Follow}

// HasOperator reports whether `keelson run` is running.
func (m Mode) HasOperator() bool { return m != Apply && m != ApplyGit }

// UsesGit reports whether the source is fetched from a Git server.
func (m Mode) UsesGit() bool { return m != Apply && m != Operator }

// A Cut ends the work on a commit at one of Keelson's writes. The zero Cut never comes, and nor does
// one beyond the last write.
type Cut struct {
	// Kill kills every Keelson process. Otherwise the write is delayed until the next commit has arrived.
	Kill bool
	// After lets the write take effect first.
	After bool
	// ConfigMapsOnly counts only the writes to ConfigMaps.
	ConfigMapsOnly bool
	// Write counts from 1.
	Write int
}

func (c Cut) String() string {
	word := func(is bool, yes, no string) string {
		if is {
			return yes
		}
		return no
	}
	return fmt.Sprint(word(c.Kill, "kill", "overtake"), word(c.After, " after ", " before "), word(c.ConfigMapsOnly, "cm-write ", "write "), c.Write)
}

// A Step is one commit, and what disturbs it.
type Step struct {
	Edits []Edit
	Cut   Cut
}

func (s Step) String() string {
	var parts []string
	for _, edit := range s.Edits {
		parts = append(parts, edit.String())
	}
	if s.Cut != (Cut{}) {
		parts = append(parts, s.Cut.String())
	}
	return strings.Join(parts, ", ")
}

// A History is one test case. Its text is read back by Parse:
//
//	follow: add kust1 top, add cm1 kust1 | move cm1 top, overtake after cm-write 1 | revert
type History struct {
	Mode  Mode
	Steps []Step
}

func (h History) String() string {
	var steps []string
	for _, step := range h.Steps {
		steps = append(steps, step.String())
	}
	return strings.TrimSpace(string(h.Mode) + ": " + strings.Join(steps, " | "))
}

// Parse reads what History.String wrote.
func Parse(text string) (History, error) {
	mode, steps, _ := strings.Cut(text, ":")
	h := History{Mode: Mode(mode)}
	if !slices.Contains(modes, h.Mode) {
		return h, fmt.Errorf("a history begins with one of %v and a colon", modes)
	}
	for text := range strings.SplitSeq(steps, "|") {
		var step Step
		for part := range strings.SplitSeq(text, ",") {
			if err := step.parse(strings.Fields(part)); err != nil {
				return h, err
			}
		}
		h.Steps = append(h.Steps, step)
	}
	return h, nil
}

// parse adds one edit or the cut.
func (s *Step) parse(words []string) error {
	text := strings.Join(words, " ")
	switch {
	case len(words) == 0:
		return nil
	case len(words) <= 3 && slices.Contains(verbs, Verb(words[0])):
		words = append(words, "", "")
		s.Edits = append(s.Edits, Edit{Verb(words[0]), words[1], words[2]})
		return nil
	case len(words) == 4:
		write, _ := strconv.Atoi(words[3]) // The comparison below catches what is no number.
		s.Cut = Cut{Kill: words[0] == "kill", After: words[1] == "after", ConfigMapsOnly: words[2] == "cm-write", Write: write}
		if s.Cut.String() == text {
			return nil
		}
	}
	return fmt.Errorf("%q is neither an edit nor a cut", text)
}

// A Commit is a step with its result.
type Commit struct {
	Step
	State State
}

// Commits plays the edits, and leaves out those that change nothing. If the last step fails or is
// cut, one more follows that repairs it, so that every history ends in a state that can be checked.
func (h History) Commits() []Commit {
	var commits []Commit
	earlier, last := State{}, State{}
	play := func(step Step) {
		commit := Commit{Step{Cut: step.Cut}, last}
		for _, edit := range step.Edits {
			if next := edit.apply(commit.State, earlier); !next.equal(commit.State) {
				commit.Edits, commit.State = append(commit.Edits, edit), next
			}
		}
		commits, earlier, last = append(commits, commit), last, commit.State
	}
	for _, step := range h.Steps {
		play(step)
	}
	if len(commits) == 0 || !last.Sound() || commits[len(commits)-1].Cut != (Cut{}) {
		play(Step{Edits: []Edit{{Verb: Repair}}})
	}
	return commits
}

// normalized returns the history as Commits plays it.
func (h History) normalized() History {
	played := History{Mode: h.Mode}
	for _, commit := range h.Commits() {
		played.Steps = append(played.Steps, commit.Step)
	}
	return played
}
