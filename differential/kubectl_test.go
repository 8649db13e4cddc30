package differential_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// The ways in which the first manifests reach the cluster.
const (
	byKeelson    = "keelson"
	byClientSide = "apply"
	byServerSide = "apply --server-side"
	byCreate     = "create"
)

// TestKubectl applies manifests in two namespaces, perhaps edits the objects by hand, and updates them with kubectl
// apply in one and with Keelson in the other. Keelson differs on purpose in four ways, which the test allows for:
//
//   - It removes a key that has left stringData, where kubectl leaves it.
//   - It restores an edit that changes the shape of an object, where kubectl fails or keeps both shapes.
//   - It replaces a port or a mount of an object that kubectl create made, where kubectl fails or keeps both.
//   - It puts a new variable after one that a person has added, as server-side apply does, and kubectl before it.
//
// Each manifest repeats a value of the one before. Keelson takes a first manifest that does not for an addition.
// Where kubectl fails, Keelson must succeed all the same.
func TestKubectl(t *testing.T) {
	needPrograms(t, "kubectl")
	eachPair(t, func(t *testing.T, cluster *sandboxtest.Cluster, random *rand.Rand) bool {
		pair := newManifestPair(random)
		creator := pick(random, byKeelson, byClientSide, byServerSide, byCreate)
		// Keelson either adopts the first manifests as they are, or begins with the second.
		adoptsFirst := creator != byKeelson && random.IntN(2) == 0
		t.Logf("made by %s, adopted before the change: %t; edits: %q\n%s\nbecomes\n%s", creator, adoptsFirst, pair.edits, pair.text(0), pair.text(1))
		theirs, ours := plainSide{keelsontest.On(t, cluster), pair}, plainSide{keelsontest.On(t, cluster), pair}

		// kubectl's side goes on as it began. It knows the first manifests wherever Keelson does.
		update := byClientSide
		switch {
		case creator == byServerSide:
			update = byServerSide + " --force-conflicts"
			theirs.createWith(creator)
		case creator == byCreate && !adoptsFirst:
			theirs.createWith(creator)
		default:
			theirs.createWith(byClientSide)
		}
		if creator != byKeelson {
			ours.createWith(creator)
		}
		managed := creator == byKeelson || adoptsFirst
		if managed {
			ours.apply(0)
		}
		for _, edit := range pair.edits {
			if edit.reshapes && !managed {
				continue
			}
			ours.edit(edit)
			if edit.reshapes {
				ours.apply(0)
			} else {
				theirs.edit(edit)
			}
		}
		if managed && slices.ContainsFunc(pair.edits, func(edit handEdit) bool { return edit.reshapes }) {
			expectSame(t, "kubectl", takeSnapshot(theirs.Env), takeSnapshot(ours.Env))
		}

		before := takeSnapshot(ours.Env)
		ours.Write("all.yaml", pair.text(1))
		if plan := ours.OK("plan", "-f", "all.yaml", "--name", "NAMESPACE"); strings.Contains(plan.Stdout, "refuses") || strings.Contains(plan.Stdout, "will fail") {
			t.Errorf("the plan expects a failure: %s", plan)
		}
		if diff := cmp.Diff(before, takeSnapshot(ours.Env)); diff != "" {
			t.Errorf("the plan has written: %s", diff)
		}
		ours.apply(1)
		ours.OK("plan", "-f", "all.yaml", "--name", "NAMESPACE", "--exit-code")

		if err := theirs.kubectl(update, 1); err != nil {
			t.Logf("not compared: %v", err)
			return false
		}
		if creator == byCreate && !adoptsFirst {
			theirs.removeReplacedItems()
		} else {
			theirs.removeDroppedKeys()
		}
		if theirs.takeOutAddedVariable() != ours.takeOutAddedVariable() {
			t.Error("only one side has kept the variable that was added by hand")
		}
		expectSame(t, "kubectl", takeSnapshot(theirs.Env), takeSnapshot(ours.Env))
		return true
	})
}

// plainSide is one of a pair's two namespaces.
type plainSide struct {
	*keelsontest.Env
	pair *manifestPair
}

func (s plainSide) apply(version int) {
	s.T.Helper()
	s.Write("all.yaml", s.pair.text(version))
	s.OK("apply", "-f", "all.yaml", "--name", "NAMESPACE", "--timeout", "2m")
}

func (s plainSide) kubectl(command string, version int) error {
	s.Write("all.yaml", s.pair.text(version))
	return run(s.Env, "kubectl", append(strings.Fields(command), "-f", "all.yaml")...)
}

func (s plainSide) createWith(command string) {
	s.T.Helper()
	if err := s.kubectl(command, 0); err != nil {
		s.T.Fatal(err)
	}
}

func (s plainSide) edit(edit handEdit) {
	s.T.Helper()
	if err := run(s.Env, "kubectl", append([]string{"--namespace", "NAMESPACE"}, edit.args...)...); err != nil {
		s.T.Fatal(err)
	}
}

func (s plainSide) removeDroppedKeys() {
	if s.pair.dropsToken {
		s.Object("v1", "Secret", "login").Patch(`{"data": {"token": null}}`)
	}
}

func (s plainSide) removeReplacedItems() {
	s.T.Helper()
	for _, edit := range s.pair.replaced {
		s.edit(edit)
	}
}

// takeOutAddedVariable reports whether there was one.
func (s plainSide) takeOutAddedVariable() bool {
	s.T.Helper()
	had := s.Object("apps/v1", "Deployment", "web").Field(`{..env[?(@.name=="BY_HAND")].value}`) != ""
	if had {
		s.edit(handEdit{args: []string{"set", "env", "deployment/web", "BY_HAND-"}})
	}
	return had
}
