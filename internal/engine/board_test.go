package engine

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/object"
)

// A reader that saw a ready source without a product would report a wait, and write its status twice.
func TestAStandingIsNotReadWithAnotherProduct(t *testing.T) {
	for name, c := range map[string]struct {
		product any
		want    State
	}{
		"the same":  {"revision 1", Ready},
		"another":   {"revision 2", Checking},
		"withdrawn": {nil, Checking},
	} {
		t.Run(name, func(t *testing.T) {
			b, source, reader := newBoard(), object.Ref{Kind: "ExternalArtifact", Name: "apps"}, &runner{engine: &Engine{}}
			b.entry(source).runner = &runner{}
			b.setProduct(source, "revision 1")
			b.setStanding(source, allReady, false)

			b.setProduct(source, c.product)
			if got := b.watch(source, reader).State; got != c.want {
				t.Errorf("before the source's pass has ended, it is %s, want %s", got, c.want)
			}
			b.setStanding(source, allReady, false)
			if waited := c.want == Checking; reader.due != waited {
				t.Errorf("the reader was woken: %t, want %t", reader.due, waited)
			}
			if got := b.watch(source, reader); got != allReady {
				t.Errorf("after the pass, its standing is %+v, want %+v", got, allReady)
			}
		})
	}
}
