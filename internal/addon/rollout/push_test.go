package rollout_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/addon/klusterlet/hubtest"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
)

func testWaves(w *world) {
	const image = "{.spec.template.spec.containers[0].image}"
	w.writeRollout(threeContexts,
		"waves: [{name: canary, selector: {matchLabels: {tier: canary}}}, {name: main, maxConcurrent: 1}]",
		`template:
    prune: true
    variables: {REGION: none}
    variablesFromLabels: {REGION: region}
    overrides: [{clusters: [c], settings: {mirrors: [{source: registry.example.com, mirror: mirror.example.com}]}}]`)
	w.ChartOf("web", keelsontest.Deployment("web", ""))
	w.Write("addons.yaml", keelsontest.Stream(keelsontest.HelmChart("web", ""), keelsontest.ConfigMap("place", "${CLUSTER_NAME} in ${REGION}")))
	version := func(v string) { w.Write("version.yaml", keelsontest.ConfigMap("version", v)) }
	version("v1")
	w.OK(fleetApply...)
	w.rollout.Expect(states+"{.status.phase}", "a=Ready b=Ready c=Ready Complete")
	w.b.configMap("place").Expect("{.data.key}", "b in north")
	w.c.configMap("place").Expect("{.data.key}", "c in none")
	w.b.Object("apps/v1", "Deployment", "web").Expect(image, "registry.example.com/app:1")
	w.c.Object("apps/v1", "Deployment", "web").Expect(image, "mirror.example.com/app:1")
	othersUntouched := func(work func()) { w.b.ExpectNoWrites(func() { w.c.ExpectNoWrites(work) }) }
	w.ExpectNoWrites(func() { othersUntouched(func() { w.OK(fleetApply...) }) })

	// A bad revision stops at the canary, and undo takes it off again.
	version("v2")
	w.Write("bad.yaml", failingJob)
	othersUntouched(func() {
		w.Fails(fleetApply, "halted in wave canary", "Job NAMESPACE/broken", "keelson fleet undo NAMESPACE")
		w.rollout.Expect(states, "a=Failed b=Pending c=Pending ")
		w.expectVersions("v2", "v1", "v1")
		w.expectAdvice("keelson status --context a", "keelson fleet undo NAMESPACE")
		w.OK("fleet", "undo", "NAMESPACE")
	})
	w.expectVersions("v1", "v1", "v1")
	w.a.Object("batch/v1", "Job", "broken").AwaitAbsent()

	// The fix goes through, although Keelson is killed in the middle of a wave.
	version("v3")
	w.Write("bad.yaml", gated)
	w.a.openGate()
	w.c.openGate()
	w.b.closeGate()
	killed := w.Start(fleetApply...)
	w.rollout.AwaitContains(field("b", "message"), "gate")
	killed.Kill()
	w.rollout.Expect(states, "a=Ready b=Applying c=Pending ")
	w.expectVersions("v3", "v3", "v1")
	canaryReady := w.rollout.Field(field("a", "since"))
	w.b.openGate()
	w.OK(fleetApply...)
	w.expectVersions("v3", "v3", "v3")
	w.b.configMap("gated").UID()
	w.rollout.Expect(field("a", "since"), canaryReady)

	// A cluster that is down holds back neither the one after it, nor its own catching up.
	version("v4")
	w.b.setDown(true)
	w.Fails(fleetApply, "2 of 3 clusters ready, 1 unreachable")
	w.expectVersions("v4", "v3", "v4")
	if table := w.OK("fleet", "status", "NAMESPACE").Stdout; !strings.Contains(table, "Unreachable") || !strings.Contains(table, w.b.address) {
		w.T.Errorf("the status does not tell of the outage:\n%s", table)
	}
	w.b.setDown(false)
	w.OK(fleetApply...)
	w.expectVersions("v4", "v4", "v4")
	w.b.ExpectHistory("web", "1 deployed")

	w.rollout.Delete()
	w.rollout.AwaitAbsent()
	w.expectVersions("v4", "v4", "v4")
}

func (w *world) expectAdvice(commands ...string) {
	w.T.Helper()
	result := w.OK("why", "Rollout/NAMESPACE")
	_, next, _ := strings.Cut(result.Stdout, "Next: ")
	for _, command := range commands {
		if !strings.Contains(next, w.Expand(command)) {
			w.T.Errorf("the next step lacks %q: %s", command, result)
		}
	}
}

func testApprovalAndSoak(w *world) {
	w.writeRollout(threeContexts, "waves: [{name: canary, size: 1, soak: 1s}, {name: main, approval: true}]")
	w.Write("version.yaml", keelsontest.ConfigMap("version", "${literal}"))
	if result := w.OK(fleetApply...); !strings.Contains(result.Stdout, w.Expand("wave main waits for: keelson fleet approve NAMESPACE")) {
		w.T.Fatalf("it does not say what it waits for: %s", result)
	}
	w.expectVersions("${literal}", "", "")
	w.expectAdvice("keelson fleet approve NAMESPACE")
	w.Fails([]string{"fleet", "undo", "NAMESPACE"}, "none to go back to")
	w.Fails([]string{"fleet", "approve", "NAMESPACE", "--wave", "canary"}, "no wave \"canary\" that needs approval")
	w.OK("fleet", "approve", "NAMESPACE")
	w.expectVersions("${literal}", "${literal}", "${literal}")
	w.Fails([]string{"fleet", "approve", "NAMESPACE"}, "no wave of NAMESPACE waits")

	// Each revision needs its own approval, and its own soak.
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v2"))
	w.OK(fleetApply...)
	w.expectVersions("v2", "${literal}", "${literal}")
	w.writeRollout(threeContexts, "waves: [{name: canary, size: 1, soak: 1h}]")
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v3"))
	soaking := w.Start(fleetApply...)
	w.rollout.Await(states, "a=Soaking b=Pending c=Pending ")
	if result := soaking.Interrupt(); result.Code != 1 || !strings.Contains(result.Stderr, "interrupted") {
		w.T.Errorf("after an interrupt: %s", result)
	}
	w.expectVersions("v3", "${literal}", "${literal}")
}

// The revision may be what has cut the canary off.
func testLost(w *world) {
	w.writeRollout(threeContexts, "waves: [{name: canary, clusters: [b]}]")
	w.Write("addons.yaml", keelsontest.Stream(keelsontest.ConfigMap("version", "v1"), gated))
	w.b.closeGate()
	running := w.Start(fleetApply...)
	w.rollout.AwaitContains(field("b", "message"), "gate")
	w.b.setDown(true)
	if result := running.Wait(); result.Code != 1 || !strings.Contains(result.Stderr, "halted in wave canary") {
		w.T.Fatalf("it should have halted: %s", result)
	}
	w.rollout.Expect(states, "b=Lost a=Pending c=Pending ")
	w.b.setDown(false)
	for _, m := range []*member{w.a, w.b, w.c} {
		m.openGate()
	}
	w.OK(fleetApply...)
	w.expectVersions("v1", "v1", "v1")
}

func (w *world) storeKubeconfig(name, labels, key string, kubeconfig *clientcmdapi.Config) {
	data, err := clientcmd.Write(*kubeconfig)
	must.Succeed(w.T, err)
	w.Create(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, labels: {%s}}\ndata: {%s: %s}", name, labels, key, base64.StdEncoding.EncodeToString(data)))
}

// The command holds the hub's lease, and the hub is one of the clusters.
func testSecretsAlone(w *world) {
	w.storeKubeconfig("a", "keelson.dev/cluster: a", "kubeconfig", w.a.kubeconfig)
	w.storeKubeconfig("b", "keelson.dev/cluster: b", "kubeconfig", w.b.kubeconfig)
	w.storeKubeconfig("c", "keelson.dev/cluster: c, skip: it", "kubeconfig", w.c.kubeconfig)
	w.writeRollout("clusters: {secrets: {namespace: NAMESPACE}, selector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}}")
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v1"))
	w.encryptSecret(w.b)
	w.encryptSecret(w.a) // So b has another key.
	w.Fails(fleetApply, "halted in wave rest", "keelson-sops")
	w.a.expectDecrypted()
	w.encryptSecret(w.a, w.b)
	w.OK(fleetApply...)
	w.expectVersions("v1", "v1", "")
	w.b.expectDecrypted()
	if list := w.OK("fleet", "status").Stdout; !strings.Contains(list, w.Namespace) || !strings.Contains(list, "2 of 2 clusters ready") {
		w.T.Errorf("the Rollout is not listed:\n%s", list)
	}
	w.rollout.Delete()
}

// Whoever edits a stored Rollout cannot have the operator send its own files as a chart.
func testHubReadsNoFile(w *world) {
	empty := httptest.NewServer(http.NotFoundHandler())
	w.T.Cleanup(empty.Close)
	w.storeKubeconfig("b", "keelson.dev/cluster: b", "kubeconfig", w.b.kubeconfig)
	w.writeRollout("clusters: {secrets: {namespace: NAMESPACE}}", "template: {variables: {CHART: '"+empty.URL+"/chart.tgz'}}")
	w.ChartOf("private", keelsontest.ConfigMap("version", "private"))
	w.Write("addons.yaml", strings.Replace(keelsontest.HelmChart("web", ""), "charts/web", `"${CHART}"`, 1))
	w.OK("fleet", "apply", "-f", ".", "--record-only")
	w.rollout.Patch(fmt.Sprintf(`{"spec":{"template":{"variables":{"CHART":%q}}}}`, filepath.Join(w.Dir, "charts", "private")))
	w.rollout.AwaitContains(field("b", "message"), "a local path works only through keelson apply")
	w.expectVersions("", "", "")
}

func testSecrets(w *world) {
	must.Succeed(w.T, hubtest.Install(w.T.Context(), w.Cluster.Config, &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "clusters.cluster.x-k8s.io"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "cluster.x-k8s.io", Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Cluster", Plural: "clusters"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1beta2", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)}},
			}},
		},
	}))
	w.Create("apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: c, labels: {tier: gold}}")
	provisioned := w.Object("cluster.x-k8s.io/v1beta2", "Cluster", "c")
	w.storeKubeconfig("c-kubeconfig", "cluster.x-k8s.io/cluster-name: c", "value", w.c.kubeconfig)
	w.storeKubeconfig("c-ca", "cluster.x-k8s.io/cluster-name: c", "value", w.a.kubeconfig)
	w.storeKubeconfig("second", "keelson.dev/cluster: b", "kubeconfig", w.b.kubeconfig)
	for name, user := range map[string]*clientcmdapi.AuthInfo{"exec": {Exec: &clientcmdapi.ExecConfig{Command: "true"}}, "file": {TokenFile: "token"}} {
		unsafe := w.a.kubeconfig.DeepCopy()
		unsafe.AuthInfos[unsafe.Contexts[unsafe.CurrentContext].AuthInfo] = user
		w.storeKubeconfig(name, "keelson.dev/cluster: "+name, "kubeconfig", unsafe)
	}
	w.writeRollout("clusters: {secrets: {namespace: NAMESPACE}}", "template: {variables: {TIER: plain}, variablesFromLabels: {TIER: tier}}")
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v1 ${TIER}"))
	w.Fails(fleetApply, "1 of 4 clusters ready, 3 unreachable")
	w.expectVersions("", "v1 plain", "")
	w.rollout.AwaitContains(field("exec", "message"), "may not use an exec plugin")
	w.rollout.AwaitContains(field("file", "message"), "may not name files")
	w.rollout.Expect(field("c", "message"), "its control plane is not initialized")
	w.Object("v1", "Secret", "exec").Delete()
	w.Object("v1", "Secret", "file").Delete()
	provisioned.Patch(`{"status":{"conditions":[{"type":"ControlPlaneInitialized","status":"True"}]}}`)
	w.rollout.Await(states+"{.status.phase}", "b=Ready c=Ready Complete")
	w.expectVersions("", "v1 plain", "v1 gold")

	// The operator catches a cluster up by itself, and a paused one stands for no canary.
	w.b.setDown(true)
	provisioned.Patch(`{"spec":{"paused":true}}`)
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v2"))
	w.Fails(fleetApply, "2 unreachable")
	provisioned.Patch(`{"spec":{"paused":false}}`)
	w.rollout.Await(states, "b=Unreachable c=Ready ")
	w.b.setDown(false)
	w.rollout.Await(states, "b=Ready c=Ready ")

	// A cluster that is not ready in time fails, and applying again retries it.
	w.writeRollout("clusters: {secrets: {namespace: NAMESPACE}}", "timeout: 1s")
	w.Write("gated.yaml", gated)
	w.b.closeGate()
	w.Fails(fleetApply, "halted in wave canary", "not ready after 1s")
	w.b.openGate()
	w.c.openGate()
	w.writeRollout("clusters: {secrets: {namespace: NAMESPACE}}")
	w.OK(fleetApply...)
	w.c.configMap("gated").UID()

	w.OK("suspend", "Rollout/NAMESPACE")
	w.Write("version.yaml", keelsontest.ConfigMap("version", "v3"))
	w.Fails(fleetApply, "is suspended")
	w.expectVersions("", "v2", "v2")
	w.OK("resume", "Rollout/NAMESPACE", "--record-only")
	w.c.configMap("version").Await("{.data.key}", "v3")
}

func testBadInput(w *world) {
	w.Write("version.yaml", keelsontest.ConfigMap("version", "${WHO}"))
	w.Fails(fleetApply, "hold no Rollout")
	for _, test := range []struct {
		spec []string
		says []string
	}{
		{[]string{threeContexts, "waves: [{name: main, approve: true}]"}, []string{"rollout.yaml:6", "approve"}},
		{[]string{threeContexts, "waves: [{name: all}, {name: more}]"}, []string{"rollout.yaml:6", "would be empty"}},
		{[]string{"clusters: {}"}, []string{"rollout.yaml:5", "exactly one of"}},
		{[]string{"clusters: {contexts: [{name: absent}]}"}, []string{`"absent" does not exist`}},
		{[]string{"clusters: {secrets: {namespace: NAMESPACE}}"}, []string{"selects no cluster"}},
		{[]string{threeContexts, "template: {overrides: [{clusters: [a, b], variables: {WHO: me}}]}"}, []string{"version.yaml:1", "${WHO} is not defined", "for cluster c"}},
		{[]string{threeContexts, "template: {variables: {WHO: '5'}}"}, []string{"version.yaml:4", "for cluster a"}},
		{[]string{threeContexts, "template: {variables: {WHO: me}, overrides: [{clusters: [b], settings: {proxy: {httpProxy: wrong}}}]}"}, []string{"must be a URL", "for cluster b"}},
	} {
		w.writeRollout(test.spec...)
		w.Fails(fleetApply, test.says...)
	}
	w.ChartOf("a", keelsontest.ConfigMap("x", "a"))
	w.ChartOf("b", keelsontest.ConfigMap("x", "b"))
	w.writeRollout("clusters: {contexts: [{name: a}, {name: b}]}")
	w.Write("version.yaml", strings.Replace(keelsontest.HelmChart("web", ""), "charts/web", `"charts/${CLUSTER_NAME}"`, 1))
	w.Fails(fleetApply, "a variable cannot choose a local chart")

	w.Write("version.yaml", keelsontest.ConfigMap("version", "v1"))
	if table := w.OK(append(fleetApply, "--dry-run")...).Stdout; !strings.Contains(strings.Join(strings.Fields(table), " "), "a canary - Pending b rest") {
		w.T.Errorf("the waves are not shown:\n%s", table)
	}
	w.Fails([]string{"apply", "-f", "."}, "by keelson fleet apply")
	w.rollout.ExpectAbsent()
	w.expectVersions("", "", "")
}
