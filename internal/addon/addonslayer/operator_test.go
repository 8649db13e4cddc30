package addonslayer_test

import (
	"regexp"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// TestOperator runs the scenarios side by side under one `keelson run`.
func TestOperator(t *testing.T) {
	operator := keelsontest.New(t).Operator("--http-address", "127.0.0.1:0")
	address := regexp.MustCompile(`listening address=(\S+)`).FindStringSubmatch(operator.Stderr())[1]
	for name, scenario := range map[string]func(*world){
		"a commit lands in order over HTTP": func(w *world) { commitLandsInOrder(w, gitSource(w.repo.URL)) },
		"a commit lands in order over SSH":  func(w *world) { commitLandsInOrder(w, w.sshSource(w.git.Identity, w.git.KnownHosts)) },
		"status and events are kraan's":     statusIsKraans,
		"an orphan waits for adoption":      orphanWaits,
		"any kind is applied and pruned":    anyKind,
		"a folder of an OCI artifact":       ociSource,
		"an unreachable source":             unreachableSource,
		"deleting a layer":                  deletion,
		"deleting a layer as an orphan":     orphanDeletion,
		"a dependency in a later layer":     dependencyInLaterLayer,
		"metrics are kraan's":               func(w *world) { kraansMetrics(w, address) },
		"why tells of a hold":               whyOnHold,

		"bad input: a missing path or a broken file": brokenFolder,
		"bad input: a misspelt kind":                 misspeltKind,
		"bad input: an ownership clash":              clash,
		"bad input: a wrong key or an unknown host":  wrongKeys,
		"bad input: what does not exist":             missingObjects,

		"a renamed release moves to an earlier layer": renameToEarlierLayer,
		"an empty folder prunes":                      emptyFolder,
		"deletion needs no source":                    deletionWithoutSource,
		"hold stops Helm":                             holdStopsHelm,
		"dependencies are judged by what is current":  staleDependency,
		"updateVersion without values":                updateVersion,
		"a stuck prune times out":                     stuckPrune,
		"beta versions are converted":                 betaVersions,
		"prerequisites are validated":                 prerequisites,
		"a HelmRepository moves and is pruned":        repositoryLifecycle,
		"hold is apart from suspend":                  holdAndSuspend,
		"pruning spares what has changed hands":       ownerIsRechecked,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newWorld(t))
		})
	}
}
