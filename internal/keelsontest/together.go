package keelsontest

import (
	"maps"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
)

// Together runs named cases as subtests, several at once. They mostly wait, so more of them run
// than t.Parallel would allow.
func Together[Case any](t *testing.T, cases map[string]Case, run func(*testing.T, Case)) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { run(t, cases[name]) })
			return nil
		})
	}
	_ = group.Wait() // The cases report through t.
}
