package rollout_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// placed is a fleet of two ManagedClusters, whose hub changes them in the order that the real controllers do.
type placed struct {
	*world
	canary, rest *spoke
}

type spoke struct {
	*member
	*agent
	name          string
	managed, work keelsontest.Object
}

// phases is the JSONPath of a text such as "Ready Pending Progressing".
const phases = "{range .status.clusters[*]}{.state} {end}{.status.phase}"

// newPlaced returns once both clusters are ready with version v1.
func newPlaced(w *world) *placed {
	join := func(name string, m *member) *spoke {
		name = w.Namespace + name
		w.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}")
		w.Create("apiVersion: cluster.open-cluster-management.io/v1\nkind: ManagedCluster\nmetadata: {name: " + name + "}\nspec: {hubAcceptsClient: true}")
		return &spoke{
			member: m, agent: w.startAgent(name, m), name: name, managed: w.Object("cluster.open-cluster-management.io/v1", "ManagedCluster", name),
			work: w.Object("work.open-cluster-management.io/v1", "ManifestWork", name+"/keelson-NAMESPACE"),
		}
	}
	p := &placed{world: w, canary: join("-b", w.b), rest: join("-c", w.c)}
	w.Create("apiVersion: " + placementAPI + "\nkind: Placement\nmetadata: {name: all}\nspec: {}")
	p.place(p.canary, p.rest)
	p.write("v1")
	w.OK(fleetApply...)
	return p
}

func (p *placed) write(version string, spec ...string) {
	p.writeRollout(append(spec, "clusters: {placement: {namespace: NAMESPACE, name: all}}")...)
	p.Write("version.yaml", keelsontest.ConfigMap("version", version))
}

func (p *placed) place(spokes ...*spoke) {
	var names []string
	for _, s := range spokes {
		names = append(names, s.name)
	}
	p.decide(len(names), names...)
}

func (s *spoke) setAvailable(status string, since time.Time) {
	s.managed.Patch(fmt.Sprintf(`{"status":{"conditions":[{"type":"ManagedClusterConditionAvailable","status":%q,"reason":"Test","message":"","lastTransitionTime":%q}]}}`,
		status, since.UTC().Format(time.RFC3339)), "status")
}

func (s *spoke) awaitQuestion() { s.work.AwaitContains("{.spec.manifestConfigs}", "asked-") }

// The hub finds a cluster available before its Placement takes it in again.
func testCanaryReturns(w *world) {
	p := newPlaced(w)
	w.b.closeGate()
	w.Write("gated.yaml", gated)
	p.write("v2")
	apply := w.Start(fleetApply...)
	w.rollout.AwaitContains(field(p.canary.name, "message"), "gate")
	p.canary.setAvailable("Unknown", time.Now())
	p.place(p.rest)
	w.rollout.Await(phases, "Lost Pending Halted")
	apply.Wait()
	if planned := w.OK(append(fleetApply, "--dry-run")...); !strings.Contains(planned.Stdout, p.canary.name) {
		w.T.Errorf("the cluster that is down has no wave: %s", planned)
	}

	p.canary.setAvailable("True", time.Now())
	w.rollout.AwaitContains(field(p.canary.name, "message"), "the Placement has not selected it yet")
	w.rollout.Expect(phases, "Lost Pending Halted")
	w.c.configMap("version").Expect("{.data.key}", "v1")

	// One that the Placement has replaced for good leaves.
	p.canary.setAvailable("True", time.Now().Add(-time.Hour))
	w.rollout.Await(phases, "Applying Progressing")
}

func testStaleFeedback(w *world) {
	p := newPlaced(w)

	// What an agent said before an outage does not count after it. A status tells time in whole seconds,
	// and a real hub takes far longer than one to notice an outage.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	p.rest.stopped.Store(true)
	p.rest.setAvailable("Unknown", time.Now())
	w.rollout.Await(phases, "Ready Unreachable Incomplete")
	w.rollout.Expect(keelsontest.Condition("Ready", "message"), "1 of 2 clusters ready, 1 unreachable; "+p.rest.name+": the hub reports it as unavailable")
	p.rest.setAvailable("True", time.Now())
	p.rest.awaitQuestion()
	w.rollout.Expect(phases, "Ready Unreachable Incomplete")
	p.rest.stopped.Store(false)
	w.rollout.Await(phases, "Ready Ready Complete")

	// Nor does what it said at the start of a soak count at the end.
	p.write("v2", "waves: [{name: canary, size: 1, soak: 1h}]")
	w.Start(fleetApply...)
	w.rollout.Await(phases, "Soaking Pending Progressing")
	p.canary.stopped.Store(true)
	w.rollout.Patch(`{"spec":{"waves":[{"name":"canary","size":1,"soak":"1s"}]}}`)
	p.canary.awaitQuestion()
	w.rollout.Expect(phases, "Soaking Pending Progressing")
	p.canary.stopped.Store(false)
	w.rollout.Await(phases, "Ready Ready Complete")

	// A set that is ready with other content is not ready for the Rollout.
	w.c.Write("version.yaml", keelsontest.ConfigMap("version", "local"))
	w.c.Apply("--name", w.Namespace)
	w.rollout.Await(phases+" "+field(p.rest.name, "message"), "Ready Degraded Halted the AddonSet has been changed on that cluster")

	// The agent leaves its last values standing for an AddonSet that is gone.
	w.c.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").Delete()
	w.rollout.Await(phases+" "+field(p.rest.name, "message"), "Ready Degraded Halted the AddonSet has been deleted on that cluster")
}

// An agent applies a work again every few minutes, and would bring back an AddonSet that was deleted.
func testLeaving(w *world) {
	p := newPlaced(w)
	placement := w.Object(placementAPI, "Placement", "all")
	satisfied := func(status, reason string) {
		placement.Patch(fmt.Sprintf(`{"status":{"conditions":[{"type":"PlacementSatisfied","status":%q,"reason":%q,"message":"as the hub says","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`,
			status, reason), "status")
	}
	// The hub rewrites its decisions one by one, and a cluster may be in none while their count is right.
	uid := p.rest.work.UID()
	p.place(p.canary)
	w.rollout.AwaitContains(keelsontest.Condition("Ready", "message"), "waits to see whether "+p.rest.name+" has left")
	w.rollout.Expect(phases, "Ready Ready Complete")
	p.place(p.canary, p.rest)
	w.rollout.Await(keelsontest.Condition("Ready", "status"), "True")
	p.rest.work.Expect("{.metadata.uid}", uid)

	satisfied("False", "NoManagedClusterSetBindings")
	p.place()
	w.rollout.AwaitContains(keelsontest.Condition("Ready", "message"), "can select no cluster: as the hub says")
	w.rollout.Expect(phases, "Ready Ready Complete")
	w.Fails(fleetApply, "as the hub says")

	p.place(p.canary)
	satisfied("True", "AllDecisionsScheduled")
	p.rest.work.AwaitAbsent()
	p.canary.work.Expect("{.metadata.ownerReferences[*].uid}", w.rollout.UID())

	w.writeRollout("clusters: {contexts: [{name: b}]}")
	w.OK(fleetApply...)
	p.canary.work.AwaitAbsent()
	w.expectVersions("", "v1", "v1")
}
