package model

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func parse(t *testing.T, text string) History {
	t.Helper()
	h, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestTheModelFollowsTheEdits(t *testing.T) {
	const base = "apply: add kust1 top, add chart1 kust1, add cm1 chart1, add cm2 top | "
	all := map[Ref]Object{"Kustomization/kust1": {Owner: Top}, "HelmChart/chart1": {Owner: "kust1"}, "ConfigMap/cm1": {"chart1", "0"}, "ConfigMap/cm2": {Top, "0"}}
	for edits, c := range map[string]struct {
		changed map[Ref]Object
		gone    []Ref
	}{
		"edit cm1, move cm1 kust1":          {changed: map[Ref]Object{"ConfigMap/cm1": {"kust1", "1"}}},
		"remove kust1":                      {gone: []Ref{"Kustomization/kust1", "HelmChart/chart1", "ConfigMap/cm1"}},
		"rename kust1 kust2":                {map[Ref]Object{"Kustomization/kust2": {Owner: Top}, "HelmChart/chart1": {Owner: "kust2"}}, []Ref{"Kustomization/kust1"}},
		"set chart1 values-object":          {changed: map[Ref]Object{"HelmChartConfig/chart1": {Owner: "kust1"}}},
		"remove kust1, edit cm2 | revert":   {},
		"remove cm2 | revert | revert":      {gone: []Ref{"ConfigMap/cm2"}},
		"move kust1 chart1, move cm1 kust9": {},
		"add layer1 cm1, rename cm1 cm2":    {},
	} {
		want := maps.Clone(all)
		maps.Copy(want, c.changed)
		maps.DeleteFunc(want, func(ref Ref, _ Object) bool { return slices.Contains(c.gone, ref) })
		commits := parse(t, base+edits).Commits()
		if diff := cmp.Diff(want, commits[len(commits)-1].State.Objects()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", edits, diff)
		}
	}
}

func TestAHistoryIsPlayedWithoutCyclesAndEndsSound(t *testing.T) {
	const base = "apply: add kust1 top, add kust2 top, add chart1 kust2, depend kust2 kust1"
	for more, want := range map[string]string{
		", depend kust1 kust2":         "",
		", depend kust1 chart1":        "",
		", depend chart1 kust2":        "",
		", move kust2 kust1":           "",
		", set kust1 pre-hook-fails":   "",
		", depend chart1 kust1":        ", depend chart1 kust1",
		", set chart1 post-hook-fails": ", set chart1 post-hook-fails | repair",
		", kill after write 3":         ", kill after write 3 |",
	} {
		if got := parse(t, base+more).normalized().String(); got != base+want {
			t.Errorf("%q is played as %q", more, strings.TrimPrefix(got, base))
		}
	}
}

func TestTheLedgerAllowsOnlyTheDeletionsThatACommitAskedFor(t *testing.T) {
	const base = "apply: add chart1 top, add cm1 top | "
	for _, c := range []struct {
		edits, recreated string
		// settles is the last commit after which the cluster equals the model.
		settles int
		lost    bool
	}{
		{"move cm1 chart1 | revert", "cm1", 1, true},
		{"remove cm1 | revert", "cm1", 1, false},
		{"remove cm1 | revert | edit cm1", "cm1", 3, true},
		{"add cm2 chart1 | edit cm2", "cm2", 1, true},
		{"add cm2 chart1, set chart1 post-hook-fails | repair", "cm2", 1, false},
		{"move cm1 chart1, set chart1 post-hook-fails | repair", "cm1", 1, true},
	} {
		var ledger Ledger
		var err error
		commits := parse(t, base+c.edits).Commits()
		for i, commit := range commits {
			ledger.Commit(commit.State)
			uids := map[Ref]string{}
			for ref := range commit.State.Objects() {
				uids[ref] = "first"
			}
			if i == len(commits)-1 {
				uids[RefOf(c.recreated)] = "second"
			}
			err = ledger.Observe(uids)
			if i < c.settles {
				ledger.Settle()
			}
		}
		if (err != nil) != c.lost {
			t.Errorf("%s: the ledger says %v", c.edits, err)
		}
	}
}

func TestAGeneratedHistoryCanBeReplayed(t *testing.T) {
	for seed := range uint64(100) {
		h := Generate(seed)
		if diff := cmp.Diff(h, parse(t, Generate(seed).String())); diff != "" {
			t.Fatalf("seed %d (-generated +generated again and parsed):\n%s", seed, diff)
		}
	}
	for _, text := range []string{"", "add cm1 top", "apply: paint cm1", "apply: kill during write 1", "apply: kill after write x"} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q is taken for a history", text)
		}
	}
}

func TestAFullRunCoversEveryEditAndEveryMove(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(500) {
		h, last := Generate(1+seed), State{}
		seen[string(h.Mode)] = true
		for _, commit := range h.Commits() {
			seen[Cut{Kill: commit.Cut.Kill, After: commit.Cut.After, Write: min(commit.Cut.Write, 1)}.String()] = true
			for _, edit := range commit.Edits {
				seen[string(edit.Verb)], seen[edit.Operand] = true, true
			}
			for name, item := range commit.State {
				if from := last[name].Owner; last.has(name) && from != item.Owner {
					seen[KindOf(name)+" from "+KindOf(from)+" to "+KindOf(item.Owner)] = true
				}
			}
			last = commit.State
		}
	}
	want := []string{"kill before write 1", "kill after write 1", "overtake before write 1", "overtake after write 1", "HelmRelease from AddonsLayer to AddonsLayer"}
	for _, mode := range modes {
		want = append(want, string(mode))
	}
	for _, verb := range verbs {
		want = append(want, string(verb))
	}
	owners := []string{"", HelmChart, HelmRelease, Kustomization, AddonsLayer}
	for _, from := range owners {
		for _, to := range owners {
			if from+to != "" {
				want = append(want, "ConfigMap from "+from+" to "+to)
			}
		}
		for _, option := range optionsOf[from] {
			want = append(want, string(option))
		}
	}
	for _, what := range append(want, string(Refused)) {
		if !seen[what] {
			t.Errorf("no history has: %s", what)
		}
	}
}

func TestShrinkKeepsOnlyWhatFails(t *testing.T) {
	// The fault: a cut in a commit that takes a ConfigMap out of a Kustomization that stays.
	fails := func(h History) bool {
		last := State{}
		for _, commit := range h.Commits() {
			for name, item := range commit.State {
				from := last[name].Owner
				if KindOf(name) == ConfigMap && KindOf(from) == Kustomization && from != item.Owner && commit.State.has(from) && commit.Cut.Write > 0 {
					return true
				}
			}
			last = commit.State
		}
		return false
	}
	h := parse(t, "follow: add layer1 top, add kust1 layer1, set kust1 wait, add chart1 top, add cm1 top, add cm2 kust1 | move cm1 kust1, kill after write 9 | "+
		"edit cm2 | remove cm2, depend chart1 kust1, move cm1 chart1, overtake before write 2 | revert | remove layer1")
	const want = "apply: add kust1 top, add cm1 top, move cm1 kust1 | move cm1 top, overtake before write 2 |"
	if got := Shrink(h, fails).String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
