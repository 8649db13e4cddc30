package rollout_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const placementAPI = "cluster.open-cluster-management.io/v1beta1"

// decide sets the Placement's decisions, one object for each of b and c.
func (w *world) decide(count int, clusters ...string) {
	for i := range 2 {
		name, decision := fmt.Sprint("decision-", i), ""
		if i < len(clusters) {
			decision = fmt.Sprintf(`{"clusterName":%q,"reason":""}`, clusters[i])
		}
		w.Create("apiVersion: " + placementAPI + "\nkind: PlacementDecision\nmetadata: {name: " + name + ", labels: {cluster.open-cluster-management.io/placement: all}}")
		w.Object(placementAPI, "PlacementDecision", name).Patch(`{"status":{"decisions":[`+decision+`]}}`, "status")
	}
	w.Object(placementAPI, "Placement", "all").Patch(fmt.Sprintf(`{"status":{"numberOfSelectedClusters":%d}}`, count), "status")
}

// works returns the names of cluster c's works, and checks each against the limit of the hub's webhook.
func (w *world) works() (names []string) {
	list, err := w.Dynamic.Resource(manifestWorks).Namespace("c").List(w.T.Context(), metav1.ListOptions{})
	must.Succeed(w.T, err)
	for _, item := range list.Items {
		work, err := decodeWork(&item)
		must.Succeed(w.T, err)
		size := 0
		for _, manifest := range work.Spec.Workload.Manifests {
			data, _ := manifest.MarshalJSON()
			size += len(data)
		}
		names = append(names, item.GetName())
		if size == 0 || size > 512_000 {
			w.T.Errorf("%s has %d bytes of manifests", item.GetName(), size)
		}
	}
	return names
}

func installHub(t *testing.T, hub *sandboxtest.Cluster) {
	crds, err := hubtest.Definitions("../../../../shared/crds/ocm")
	must.Succeed(t, err)
	crds = slices.DeleteFunc(crds, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Names.Kind == "KlusterletAddonConfig"
	})
	must.Succeed(t, hubtest.Install(t.Context(), hub.Config, crds...))
}

func testPull(w *world) {
	for _, name := range []string{"b", "c"} {
		w.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}")
		w.Create("apiVersion: cluster.open-cluster-management.io/v1\nkind: ManagedCluster\nmetadata: {name: " + name + "}\nspec: {hubAcceptsClient: true}")
	}
	w.Create("apiVersion: " + placementAPI + "\nkind: Placement\nmetadata: {name: all}\nspec: {}")
	w.decide(2, "b", "c")
	w.startAgent("b", w.b)
	agentOfC := w.startAgent("c", w.c)
	w.writeRollout("clusters: {placement: {namespace: NAMESPACE, name: all}}", "template: {prune: true}")

	w.Write("secret.yaml", plainSecret)
	if result := w.Fails(fleetApply, "secret.yaml:1", "stringData.password is not encrypted"); strings.Contains(result.Stderr, "hunter2") {
		w.T.Errorf("the Secret is shown: %s", result)
	}
	w.rollout.ExpectAbsent()
	w.Remove("secret.yaml")
	w.expectExposuresRefused()
	w.writeEncryptedValues(w.encryptSecret(w.b, w.c))

	// More than one work can hold, and a local chart.
	noise := make([]byte, 600_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	w.Write("large.yaml", keelsontest.ConfigMap("large", base64.StdEncoding.EncodeToString(noise)))
	w.ChartOf("pulled", keelsontest.Deployment("pulled", ""))
	w.Write("addons.yaml", keelsontest.HelmChart("pulled", ""))
	version := func(v string) { w.Write("version.yaml", keelsontest.ConfigMap("version", v+" ${CLUSTER_NAME}")) }
	version("v1")
	w.OK(fleetApply...)
	w.expectVersions("", "v1 b", "v1 c")
	w.c.expectDecrypted()
	w.c.Object("v1", "Secret", "login").Expect("{.data.word}", base64.StdEncoding.EncodeToString([]byte("hunter2")))
	w.c.ExpectHistory("pulled", "1 deployed")
	w.c.configMap("large").Expect("{.data.key}", base64.StdEncoding.EncodeToString(noise))
	if names := w.works(); len(names) != 3 {
		w.T.Errorf("want the set's work and two of content, got %v", names)
	}
	setWork := w.Object("work.open-cluster-management.io/v1", "ManifestWork", "c/keelson-NAMESPACE")
	setWork.Expect("{.spec.deleteOption.propagationPolicy}", "Orphan")

	// The work is applied, and only the feedback says that the revision is bad.
	w.Remove("large.yaml")
	w.Write("bad.yaml", failingJob)
	version("v2")
	w.Fails(fleetApply, "halted in wave canary", "Job NAMESPACE/broken")
	setWork.Expect("{.metadata.generation}", "1")

	// A work whose receipt has a later format is left as it is.
	canaryWork := w.Object("work.open-cluster-management.io/v1", "ManifestWork", "b/keelson-NAMESPACE")
	const sent = `{.metadata.generation} {.metadata.annotations.keelson\.dev/sent}`
	canaryWork.Patch(`{"metadata":{"annotations":{"keelson.dev/sent":"{\"format\":2,\"parts\":7}"}}}`)
	later := canaryWork.Field(sent)
	version("v2 again")
	w.Fails(fleetApply, "halted in wave canary", "annotation keelson.dev/sent", "has format 2")
	canaryWork.Expect(sent, later)
	canaryWork.Patch(`{"metadata":{"annotations":{"keelson.dev/sent":null}}}`)

	w.Remove("bad.yaml")
	w.expectLaterExposureRefused()
	w.Remove("login.yaml")

	// An outage takes a cluster out of the Placement, and not out of the Rollout.
	managed := w.Object("cluster.open-cluster-management.io/v1", "ManagedCluster", "c")
	agentOfC.stopped.Store(true)
	managed.Patch(`{"spec":{"taints":[{"key":"cluster.open-cluster-management.io/unreachable","effect":"NoSelect","timeAdded":"2026-01-01T00:00:00Z"}]}}`)
	w.decide(1, "b")
	version("v3")
	w.Fails(fleetApply, "1 of 2 clusters ready, 1 unreachable")
	w.expectVersions("", "v3 b", "v1 c")
	w.decide(2, "b", "c")
	managed.Patch(`{"spec":{"taints":null}}`)
	agentOfC.stopped.Store(false)
	w.rollout.Await(states+"{.status.phase}", "b=Ready c=Ready Complete")
	w.expectVersions("", "v3 b", "v3 c")
	sandboxtest.Eventually(w.T, func() error {
		if names := w.works(); len(names) != 2 {
			return fmt.Errorf("earlier content is left: %v", names)
		}
		return nil
	})

	// Decisions that do not add up take nobody out. Those that do leave the cluster's add-ons.
	w.decide(2, "b")
	w.rollout.AwaitContains(keelsontest.Condition("Ready", "message"), "do not add up")
	w.rollout.Expect(states, "b=Ready c=Ready ")
	w.decide(1, "b")
	w.rollout.Await(states+keelsontest.Condition("Ready", "status"), "b=Ready True")
	w.expectVersions("", "v3 b", "v3 c")

	// Readiness goes on following the cluster.
	w.b.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").Patch(`{"metadata":{"annotations":{"keelson.dev/suspend":"true"}}}`)
	w.b.Object("helm.cattle.io/v1", "HelmChart", "pulled").Await(keelsontest.Condition("Ready", "reason"), "Suspended")
	w.b.configMap("version").Delete()
	w.rollout.Await(states, "b=Degraded ")
}
