package engine

import (
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// A reader that saw a ready source without a product would report a wait, and write its status twice.
func TestAStandingIsNotReadWithAnotherProduct(t *testing.T) {
	for name, c := range map[string]struct {
		product any
		want    addon.State
	}{
		"the same":  {"revision 1", addon.Ready},
		"another":   {"revision 2", addon.Checking},
		"withdrawn": {nil, addon.Checking},
	} {
		t.Run(name, func(t *testing.T) {
			b, source, reader := newBoard(), object.Ref{Kind: "ExternalArtifact", Name: "apps"}, &runner{engine: &Engine{}}
			b.entry(source).runner = &runner{}
			b.setProduct(source, "revision 1")
			b.setStanding(source, addon.AllReady, false)

			b.setProduct(source, c.product)
			if got := b.watch(source, reader).State; got != c.want {
				t.Errorf("before the source's pass has ended, it is %s, want %s", got, c.want)
			}
			b.setStanding(source, addon.AllReady, false)
			if waited := c.want == addon.Checking; reader.due != waited {
				t.Errorf("the reader was woken: %t, want %t", reader.due, waited)
			}
			if got := b.watch(source, reader); got != addon.AllReady {
				t.Errorf("after the pass, its standing is %+v, want %+v", got, addon.AllReady)
			}
		})
	}
}
