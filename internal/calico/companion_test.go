package calico_test

import (
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
)

const (
	apiServerID  = "Deployment calico-system/calico-apiserver"
	goldmaneID   = "Deployment calico-system/goldmane"
	whiskerID    = "Deployment calico-system/whisker"
	apiServiceID = "APIService v3.projectcalico.org"
	policyID     = "NetworkPolicy calico-system/calico-system."

	apiServerPod = apiServerID + " spec.template.spec."
	goldmanePod  = goldmaneID + " spec.template.spec."
	whiskerPod   = whiskerID + " spec.template.spec."
)

func companion(kind calico.Companion, spec string) string {
	return namedCompanion(kind, "name: default", spec)
}

func namedCompanion(kind calico.Companion, metadata, spec string) string {
	return "{apiVersion: operator.tigera.io/v1, kind: " + string(kind) + ", metadata: {uid: " + string(kind) + "-uid, " + metadata + "}, spec: {" + spec + "}}"
}

// quickstart has the three companions, and whatever else is given in their place or beside them.
func quickstart(t *testing.T, given ...string) *world {
	stock := []string{installation(""), companion(calico.APIServer, ""), companion(calico.Goldmane, ""), companion(calico.Whisker, "")}
	return newWorld(t, append(stock, given...)...)
}

func (w *world) computeCompanion(o *unstructured.Unstructured, facts *calico.Facts) (*calico.Computed, []calico.Warning, field.ErrorList) {
	stored := as[struct {
		Metadata metav1.ObjectMeta    `json:"metadata"`
		Spec     calico.CompanionSpec `json:"spec"`
	}](w.T, o)
	return calico.Companion(o.GetKind()).Compute(w.computed(), stored.Metadata, stored.Spec, facts)
}

// renderCompanion returns nothing while the Installation has not issued the pair.
func (w *world) renderCompanion(kind calico.Companion, preview bool) ([]calico.Object, error) {
	facts := w.factsFor((*calico.Facts).CompanionInputs)
	facts.Preview = preview
	computed, _, errs := w.computeCompanion(w.stored[string(kind)+" default"], facts)
	certificates, err := kind.Certificates(facts, w.now)
	if err = errors.Join(errs.ToAggregate(), err); err != nil || certificates == nil {
		return nil, err
	}
	return calico.Render(computed, facts, certificates), nil
}

func (w *world) previewCompanions() objects {
	all := w.render()
	for _, kind := range calico.Companions() {
		rendered, err := w.renderCompanion(kind, true)
		must.Succeed(w.T, err)
		maps.Copy(all, w.index(rendered))
	}
	return all
}

func podOverride(name, fields string) string {
	return name + "Deployment: {spec: {template: {spec: {" + fields + "}}}}"
}

var companionCases = []struct {
	name        string
	given, want []string
}{
	{"the control plane's settings", []string{installation(`controlPlaneReplicas: 1, kubernetesProvider: GKE, imagePullPolicy: Never,
		controlPlaneNodeSelector: {a: b}, controlPlaneTolerations: [{key: mine}], tlsCipherSuites: [{name: TLS_AES_128_GCM_SHA256}]`)}, []string{
		apiServerID + " spec.replicas=1", apiServerPod + "affinity=", apiServerPod + "tolerations.0.key=mine", apiServerPod + "tolerations.3.value=arm64",
		goldmanePod + "tolerations.3.key=CriticalAddonsOnly", goldmanePod + "nodeSelector.a=b", goldmanePod + "containers.0.env.8.name=TLS_CIPHER_SUITES",
		whiskerPod + "containers.1.imagePullPolicy=Never", whiskerID + " spec.replicas=1",
	}},
	{"the API server's port and log", []string{companion(calico.APIServer, "logging: {apiServer: {logSeverity: Debug}}, "+
		podOverride("apiServer", "priorityClassName: high, containers: [{name: calico-apiserver, ports: [{name: apiserver, containerPort: 6000}]}]"))}, []string{
		apiServerPod + "containers.0.args.0=--secure-port=6000", apiServerPod + "containers.0.readinessProbe.httpGet.port=6000",
		apiServerPod + "containers.0.ports.apiserver.containerPort=6000", apiServerPod + "containers.0.env.LOG_LEVEL.value=debug", apiServerPod + "priorityClassName=high",
		"Service calico-system/calico-api spec.ports.0.targetPort=6000", policyID + "apiserver-access spec.ingress.1.destination.ports=[443,6000,8080,10443]",
	}},
	{"EKS puts the API server on the host", []string{
		installation("kubernetesProvider: EKS, cni: {type: Calico}, controlPlaneTolerations: [{key: mine}]"),
		configMap(home, "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST: 192.0.2.1, KUBERNETES_SERVICE_PORT: '8443'"),
	}, []string{
		apiServerPod + "hostNetwork=true", apiServerPod + "dnsPolicy=ClusterFirstWithHostNet", apiServerID + " spec.strategy.type=Recreate",
		apiServerPod + "tolerations.0.key=CriticalAddonsOnly", apiServerPod + "containers.0.env.1.value=192.0.2.1", goldmanePod + "hostNetwork=",
		policyID + `apiserver-access spec.egress.2.destination={"nets":["192.0.2.1/32"],"ports":[8443]}`, policyID + "apiserver-access spec.egress.3.action=Pass",
	}},
	{"so does an annotation", []string{namedCompanion(calico.APIServer, "name: default, annotations: {keelson.dev/host-network: 'true'}", "")}, []string{
		apiServerPod + "hostNetwork=true",
	}},
	{"Goldmane's metrics and strategy", []string{companion(calico.Goldmane,
		"metricsPort: 9090, goldmaneDeployment: {spec: {strategy: {rollingUpdate: {maxSurge: 1}}, template: {spec: {terminationGracePeriodSeconds: 7}}}}")}, []string{
		goldmanePod + "containers.0.env.8.value=9090", "Service calico-system/goldmane-metrics spec.clusterIP=None",
		policyID + "goldmane spec.ingress.1.destination.ports=[9090]", goldmaneID + " spec.strategy.type=RollingUpdate", goldmanePod + "terminationGracePeriodSeconds=7",
	}},
	{"what Whisker is told", []string{
		network("nodeAddressAutodetectionV6: {}"), companion(calico.Whisker, "notifications: Disabled"), kubeadm("dnsDomain: corp.test"),
		calicoObject("ClusterInformation", "name: default", "calicoVersion: v1, clusterGUID: abc, clusterType: kdd"),
	}, []string{
		whiskerPod + "containers.0.env.CLUSTER_ID.value=abc", whiskerPod + "containers.0.env.NOTIFICATIONS.value=Disabled",
		whiskerPod + "containers.1.env.GOLDMANE_HOST.value=goldmane.calico-system.svc.corp.test:7443", "ConfigMap calico-system/whisker-nginx-config data~listen [::]:8081",
	}},
	{"a cache of DNS on each node", []string{
		object("apps/v1", "DaemonSet", "kube-system", "node-local-dns", ""), object("v1", "Service", "kube-system", "kube-dns", "spec: {clusterIPs: [10.96.0.10]}"),
	}, []string{`GlobalNetworkPolicy calico-system.node-local-dns spec.egress.0.destination={"nets":["10.96.0.10/32"],"ports":[53]}`}},
	{"no policies", []string{installation("networkPolicy: {managePolicies: Disabled}")}, []string{
		"Tier calico-system spec.order=100", policyID + "default-deny kind=", policyID + "goldmane kind=", "NetworkPolicy kube-system/calico-system.cluster-dns kind=",
	}},
}

func TestCompanions(t *testing.T) {
	for _, tc := range companionCases {
		t.Run(tc.name, func(t *testing.T) { wantFields(t, quickstart(t, tc.given...).previewCompanions(), tc.want...) })
	}
}

func TestCompanionRefusalsAndWarnings(t *testing.T) {
	const container = ".spec.template.spec.containers[0]"
	for _, tc := range [][]string{
		// The field that is refused, the one that is warned of, the companion, and other objects.
		{"metadata.name", "", namedCompanion(calico.APIServer, "name: tigera-secure", ""), companion(calico.APIServer, "")},
		{"", "", namedCompanion(calico.APIServer, "name: tigera-secure", "")},
		{"metadata.name", "", namedCompanion(calico.Goldmane, "name: tigera-secure", "")},
		{"metadata.annotations[keelson.dev/host-network]", "", namedCompanion(calico.APIServer, "name: default, annotations: {keelson.dev/host-network: 'yes'}", "")},
		{"spec.apiServerDeployment" + container + ".ports[0].containerPort", "",
			companion(calico.APIServer, podOverride("apiServer", "containers: [{name: calico-apiserver, ports: [{name: apiserver, containerPort: 70000}]}]"))},
		{"spec.whiskerDeployment" + container + ".resources.requests[cpu]", "",
			companion(calico.Whisker, podOverride("whisker", "containers: [{name: whisker, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}]"))},
		{"spec.metricsPort", "", companion(calico.Goldmane, "metricsPort: 7443")},
		{"spec.notifications", "", companion(calico.Whisker, "notifications: 'Off'")},
		{"ManagementClusterConnection[default]", "", companion(calico.Goldmane, ""), object("operator.tigera.io/v1", "ManagementClusterConnection", "", "default", "")},
		{"ImageSet[calico-v3.32.0].spec.images", "", companion(calico.Goldmane, ""),
			imageSet("calico-v3.32.0", digest, strings.Fields("node cni pod2daemon-flexvol typha kube-controllers csi node-driver-registrar")...)},
		{"", "spec.logging.queryServer", companion(calico.APIServer, "logging: {queryServer: {}}")},
		{"", "spec.whiskerDeployment" + container, companion(calico.Whisker, podOverride("whisker", "containers: [{name: whisker, livenessProbe: {}}]"))},
	} {
		w := newWorld(t, append(tc[2:], installation(""))...)
		_, warnings, errs := w.computeCompanion(slices.Collect(maps.Values(parse(t, tc[2])))[0], w.factsFor((*calico.Facts).CompanionInputs))
		var refused, warned string
		for _, err := range errs {
			refused += err.Field
		}
		for _, warning := range warnings {
			warned += warning.Field
		}
		if refused != tc[0] || warned != tc[1] {
			t.Errorf("%s: got %v and %v, want %q refused and a warning of %q", tc[2], errs, warnings, tc[0], tc[1])
		}
	}
}

func TestFelixFindsGoldmane(t *testing.T) {
	const alias, server = nodePod + "hostAliases.0.ip=", nodeEnv + "FELIX_FLOWLOGSGOLDMANESERVER.value="
	service := func(ip string) string {
		return object("v1", "Service", calico.Namespace, "goldmane", "spec: {clusterIP: "+ip+"}")
	}
	w := newWorld(t, installation(""), companion(calico.Goldmane, ""))
	step := func(want ...string) {
		t.Helper()
		wantFields(t, w.render(), want...)
		w.settle()
	}
	step(alias, server)
	w.add(service("10.96.0.7"))
	step(alias+"10.96.0.7", server+"goldmane.calico-system.svc:7443")
	delete(w.stored, "Service calico-system/goldmane")
	step(alias + "10.96.0.7")
	w.add(service("10.96.0.8"))
	step(alias + "10.96.0.8")
	w.stored["Goldmane default"].SetDeletionTimestamp(&metav1.Time{Time: start})
	step(alias, server)
}

// store writes what the Installation or a companion renders, and reports whether anything has changed.
func (w *world) store(rendered []calico.Object) (changed bool) {
	for _, o := range rendered {
		want := w.applied(o)
		old := w.stored[id(want)]
		if old == nil || at(old, "spec")+at(old, "data")+at(old, "metadata") != at(want, "spec")+at(want, "data")+at(want, "metadata") {
			w.stored[id(want)], changed = want, true
		}
	}
	return changed
}

func TestNoPolicyGoesBeforeDefaultDeny(t *testing.T) {
	w := quickstart(t)
	_, rendered := w.plan()
	w.store(rendered)
	w.add(installation("networkPolicy: {managePolicies: Disabled}"))
	expect := func(preview bool, kind string) {
		t.Helper()
		rendered, err := w.renderCompanion(calico.Goldmane, preview)
		must.Succeed(t, err)
		wantFields(t, w.index(rendered), policyID+"goldmane kind="+kind)
	}
	expect(false, "NetworkPolicy")
	expect(true, "")
	delete(w.stored, policyID+"default-deny")
	expect(false, "")
}

func TestTheAPIIsRegisteredOnceAPodIsReady(t *testing.T) {
	w := quickstart(t)
	registered := func() bool {
		rendered, err := w.renderCompanion(calico.APIServer, false)
		must.Succeed(t, err)
		w.store(rendered)
		got := w.index(rendered)
		if (got[apiServiceID] == nil) != (got["ClusterRoleBinding calico-tiered-policy-passthrough"] == nil) {
			t.Error("everybody may write policies while nothing checks their tier")
		}
		return got[apiServiceID] != nil
	}
	if registered() || w.stored[apiServerID] != nil {
		t.Error("the server runs before it has a key")
	}
	_, rendered := w.plan()
	w.store(rendered)
	if registered() {
		t.Error("the API is registered before it has a pod")
	}
	for _, ready := range []int64{1, 0} {
		w.stored[apiServerID].Object["status"] = map[string]any{"readyReplicas": ready}
		if !registered() {
			t.Errorf("the API is not registered with %d ready pods", ready)
		}
	}
}

func TestAPairOfTheUsersStopsOnlyItsCompanion(t *testing.T) {
	w := quickstart(t)
	ca := makePair(t, nil, caTemplate("Example Corp"))
	w.supply("goldmane-key-pair", makePair(t, &ca, peerTemplate("goldmane.calico-system.svc")))
	w.supply("calico-apiserver-certs", makePair(t, &ca, peerTemplate("elsewhere")))
	w.add(object("v1", "Secret", home, "whisker-backend-key-pair", "stringData: {tls.crt: broken, tls.key: broken}"))
	_, rendered := w.plan()
	w.store(rendered)

	for kind, want := range map[calico.Companion]string{
		calico.APIServer: `calico-apiserver-certs]: the certificate lacks the DNS name "calico-api.calico-system.svc"`,
		calico.Whisker:   "whisker-backend-key-pair]: the certificate cannot be read",
	} {
		if _, err := w.renderCompanion(kind, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", kind, err, want)
		}
	}
	rendered, err := w.renderCompanion(calico.Goldmane, false)
	must.Succeed(t, err)
	w.store(rendered)
	for bundle, name := range map[string]string{"goldmane-ca-bundle": "node-certs", "tigera-ca-bundle": "goldmane-key-pair"} {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(as[corev1.ConfigMap](t, w.stored["ConfigMap calico-system/"+bundle]).Data["tigera-ca-bundle.crt"]))
		if _, err := w.pair(name).Leaf().Verify(x509.VerifyOptions{Roots: roots, CurrentTime: w.now}); err != nil {
			t.Errorf("%s does not vouch for %s: %v", bundle, name, err)
		}
	}
}
