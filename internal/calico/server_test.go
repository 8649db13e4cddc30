package calico_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-dev/keelson/api/crds"
	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// connect returns a client of a real API server that has the CRDs and namespaces, and nothing else of Calico.
func connect(t *testing.T) client.Client {
	config := rest.CopyConfig(sandboxtest.Shared(t).Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	server, err := client.New(config, client.Options{})
	must.Succeed(t, err)
	probe := parse(t, installation(""))["Installation default"]
	if server.Create(t.Context(), probe.DeepCopy(), client.DryRunAll) == nil {
		return server
	}

	for _, name := range []string{home, calico.Namespace} {
		must.Succeed(t, server.Create(t.Context(), parse(t, object("v1", "Namespace", "", name, ""))["Namespace "+name]))
	}
	for _, crd := range calico.CRDs() {
		must.Succeed(t, server.Create(t.Context(), untyped(t, crd)))
	}
	for _, crd := range crds.All() {
		if crd.Spec.Group == operatorv1.GroupName {
			must.Succeed(t, server.Create(t.Context(), untyped(t, crd)))
		}
	}
	sandboxtest.Eventually(t, func() error { return server.Create(t.Context(), probe.DeepCopy(), client.DryRunAll) })
	return server
}

// dryRun returns the object as the server would store it.
func dryRun(t *testing.T, server client.Client, o *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	o = o.DeepCopy()
	if err := server.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(o),
		client.FieldOwner("test"), client.ForceOwnership, client.DryRunAll); err != nil {
		t.Fatalf("%s: %v", id(o), err)
	}
	return o
}

func TestServerAcceptsEveryRenderedObject(t *testing.T) {
	server := connect(t)
	var all []objects
	for _, tc := range renderCases {
		all = append(all, newWorld(t, tc.given...).render())
	}
	for _, tc := range companionCases {
		all = append(all, quickstart(t, tc.given...).previewCompanions())
	}
	sent := map[string]bool{}
	for _, rendered := range all {
		for id, o := range rendered {
			// kube-proxy's patch needs a kube-proxy.
			if text := fmt.Sprint(o.Object); !sent[text] && o.GetKind() != "CustomResourceDefinition" && !strings.Contains(id, "kube-proxy") && o.GetKind() != "Network" {
				sent[text] = true
				dryRun(t, server, o)
			}
		}
	}
}

func TestServerKeepsFieldsThatHaveNoEffect(t *testing.T) {
	want := parse(t, installation(`
		calicoNetwork: {ipPools: [], nodeAddressAutodetectionV6: {}, nodeAddressAutodetectionV4: {firstFound: false, interface: eth0}},
		proxy: {noProxy: a}, serviceCIDRs: [10.0.0.0/8], windowsNodes: {cniBinDir: x},
		calicoNodeWindowsDaemonSet: {spec: {minReadySeconds: 1}}, certificateManagement: {signerName: a/b},
		typhaDeployment: {spec: {template: {spec: {tolerations: [], topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}],
			affinity: {podAffinity: {}}}}}}`))["Installation default"]
	stored := dryRun(t, connect(t), want)
	if diff := cmp.Diff(want.Object["spec"], untyped(t, as[operatorv1.Installation](t, stored)).Object["spec"]); diff != "" {
		t.Errorf("through the server and the Go type (-sent +read):\n%s", diff)
	}
}

func TestServerRefuses(t *testing.T) {
	server := connect(t)
	for document, want := range map[string]string{
		namedInstallation("name: calico", ""):                                      "metadata.name must be",
		network("nodeAddressAutodetectionV4: {firstFound: true, interface: eth0}"): "nodeAddressAutodetectionV4",
		network("nodeAddressAutodetectionV6: {cidrs: [a], canReach: b}"):           "set at most one method",
		network("bgp: enabled"):                                                    "calicoNetwork.bgp",
	} {
		for _, o := range parse(t, document) {
			if err := server.Create(t.Context(), o, client.DryRunAll); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", document, err, want)
			}
		}
	}
}
