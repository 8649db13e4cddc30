package graph

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestPrerequisites(t *testing.T) {
	g, named := New(), func(name string) object.Ref { return addon("a", name) }
	for _, node := range []Node{
		{Ref: named("root"), Reads: []object.Ref{named("git")}}, {Ref: named("git")}, {Ref: named("sibling"), Parent: named("root")},
		{Ref: named("flux"), Parent: named("root"), Reads: []object.Ref{named("charts")}, DependsOn: on(t, "base"), Needs: []Fact{NetworkFact()}},
		{Ref: named("charts")}, {Ref: named("base")}, {Ref: named("member"), Parent: named("base")}, {Ref: named("cni"), Provides: []Fact{NetworkFact()}},
	} {
		g.Put(node)
	}
	for skipped, want := range map[Reason]string{Webhook: "base charts cni flux git member root", Network: "base charts flux git member root"} {
		var got []string
		for _, ref := range slices.SortedFunc(maps.Keys(g.Prerequisites(named("flux"), func(edge Edge) bool { return edge.Reason == skipped })), object.Compare) {
			got = append(got, ref.Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("without %s edges: got %v, want %s", skipped, got, want)
		}
	}
}
