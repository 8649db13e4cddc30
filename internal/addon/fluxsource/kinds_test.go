package fluxsource

import (
	"maps"
	"slices"
	"testing"

	"github.com/keelson-dev/keelson/internal/flux"
)

func TestEachServedKindHasABuilder(t *testing.T) {
	var served []string
	for _, kind := range flux.ServedSourceKinds() {
		served = append(served, kind.Kind)
	}
	slices.Sort(served)
	if built := slices.Sorted(maps.Keys(builders)); !slices.Equal(built, served) {
		t.Errorf("the table serves %v, and there are builders for %v", served, built)
	}
}
