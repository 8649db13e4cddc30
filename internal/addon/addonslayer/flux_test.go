package addonslayer_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// fluxStandIn is a world in which the test does the part of Flux's controllers: it holds their
// leases, serves artifacts, and writes the statuses.
type fluxStandIn struct {
	*world
	artifacts *sourcetest.Repository
}

func besideFlux(w *world) fluxStandIn {
	w.Create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")
	for _, name := range []string{"source-controller-leader-election", "helm-controller-leader-election"} {
		w.Create(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s, namespace: flux-system},
  spec: {holderIdentity: flux, leaseDurationSeconds: 3600, renewTime: %q}}`, name, time.Now().UTC().Format(metav1.RFC3339Micro)))
		w.T.Cleanup(func() {
			_ = w.Cluster.Client.CoordinationV1().Leases("flux-system").Delete(context.Background(), name, metav1.DeleteOptions{})
		})
	}
	return fluxStandIn{w, sourcetest.NewRepository(w.T, sourcetest.Options{})}
}

func readyCondition(status, reason, generation string) string {
	return fmt.Sprintf(`"observedGeneration": %s, "conditions": [{"type": "Ready", "status": %q, "reason": %q, "message": "by Flux",
		"observedGeneration": %[1]s, "lastTransitionTime": "2025-01-01T00:00:00Z"}]`, generation, status, reason)
}

func (f fluxStandIn) publish(content files) {
	archive := sourcetest.Tarball(f.T, f.expanded(content))
	digest := fmt.Sprintf("%x", sha256.Sum256(archive))
	f.revision = "main@sha1:" + digest[:40]
	f.source().PatchAs("source-controller", fmt.Sprintf(`{"status": {%s,
		"artifact": {"url": %q, "digest": "sha256:%s", "path": "p", "revision": %q, "lastUpdateTime": "2025-01-01T00:00:00Z"}}}`,
		readyCondition("True", "Succeeded", "1"), f.artifacts.Put(digest+".tar.gz", archive), digest, f.revision), "status")
}

// report waits for a release to ask for a message, and gives that generation a Ready condition.
func (f fluxStandIn) report(name, text, status, reason string) {
	f.T.Helper()
	hr := f.release(name)
	hr.Await("{.spec.values.message} {.spec.suspend}", text+" ")
	hr.PatchAs("helm-controller", `{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}`)
	hr.PatchAs("helm-controller", `{"status": {`+readyCondition(status, reason, hr.Field("{.metadata.generation}"))+`}}`, "status")
}

func TestBesideFlux(t *testing.T) {
	w := newWorld(t)
	flux := besideFlux(w)
	w.Operator()
	writes := w.Writes(func() {
		w.Create(gitSource(w.repo.URL) + w.chartSource("charts") + layer("one", "timeout: 1h") + layer("two", after("one"), "timeout: 1h"))
		w.awaitState("one", "Pending", "layer source: platform not ready")
		flux.publish(files{"one/all.yaml": release("first", says("a")) + release("moving", says("a")), "two/all.yaml": release("second", says("a"))})
		flux.report("moving", "a", "True", "InstallSucceeded")
		flux.report("first", "a", "False", "TestFailed")
		w.layer("one").Await(resources, "first TestFailed;moving Deployed;")
		w.release("second").ExpectAbsent()
		flux.report("first", "a", "True", "TestSucceeded")
		flux.report("second", "a", "True", "InstallSucceeded")
		w.awaitDeployed("one", "two")

		// A Ready condition that is about the last generation does not count.
		moving := w.release("moving").UID()
		flux.publish(files{"one/all.yaml": release("first", says("b")), "two/all.yaml": release("second", says("b")) + release("moving", says("a"))})
		w.layer("one").Await(state+" "+resources, "Applying first NotDeployed;moving Deployed;")
		w.awaitState("two", "ApplyPending", "Waiting for layer: NAMESPACE-one")
		w.release("first").Expect(keelsontest.Condition("Ready", "status"), "True")
		w.release("second").Expect("{.spec.values.message}", "a")
		w.release("moving").Expect(belongsTo, "NAMESPACE-one NAMESPACE-one")
		flux.report("first", "b", "True", "UpgradeSucceeded")
		flux.report("second", "b", "True", "UpgradeSucceeded")
		w.awaitDeployed("one", "two")
		w.release("moving").Expect(belongsTo+" {.metadata.uid} {.metadata.generation}", "NAMESPACE-two NAMESPACE-two "+moving+" 1")

		// Flux knows nothing of a hold, and would not uninstall a release that is suspended.
		const suspension = `{.spec.suspend} {.metadata.annotations.kraan/suspended-by-hold}`
		w.layer("two").Patch(`{"spec":{"hold":true}}`)
		w.release("second").Await(suspension, "true true")
		w.release("moving").Await(suspension, "true true")
		flux.publish(files{"one/all.yaml": release("first", says("b")), "two/all.yaml": release("second", says("c"))})
		w.awaitDeployed("one")
		w.layer("two").Patch(`{"spec":{"hold":false}}`)
		w.release("moving").AwaitContains("{.metadata.deletionTimestamp}", "Z")
		w.release("moving").Expect(suspension, " ")
		w.awaitState("two", "Pruning", "")
		w.release("moving").PatchAs("helm-controller", `{"metadata": {"finalizers": null}}`)
		flux.report("second", "c", "True", "UpgradeSucceeded")
		w.awaitDeployed("two")

		// A release that fails later fails its layer at once.
		flux.report("first", "b", "False", "UpgradeFailed")
		w.awaitState("one", "Failed", "HelmRelease: NAMESPACE/first, not ready")
	})
	for _, write := range writes {
		if write.Namespace == w.Namespace && (write.Resource != "helmreleases" || strings.Contains(write.URI, "/status")) {
			t.Errorf("Keelson did Flux's work: %s %s", write.Verb, write.URI)
		}
	}
	if asked := w.git.Requests("") + w.registry.Requests(""); asked > 0 {
		t.Errorf("Keelson sent %d requests to the sources' servers", asked)
	}
}
