package installation_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

// neighbours need what the Installation creates, and the Installation needs some of them.
const neighbours = `
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: tigera-operator}
stringData: {token: hunter2}
---
apiVersion: crd.projectcalico.org/v1
kind: FelixConfiguration
metadata: {name: default}
spec: {healthPort: 7001, logSeverityScreen: Debug}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: bgppeers.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  scope: Cluster
  names: {kind: BGPPeer, plural: bgppeers}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: mine}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: NAMESPACE}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
`

func TestFolderWithoutAnOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const spec = "imagePullSecrets: [{name: login}], "
	s.Write("neighbours.yaml", neighbours)
	s.Write("calico.yaml", installation(spec+"typhaMetricsPort: 9093"))
	metrics := s.Object("v1", "Service", "calico-system/calico-typha-metrics")

	step(t, "a bare cluster gets the network first, and each key once", func() {
		writes := s.Writes(func() { s.Apply() })
		expectOrder(t, writes, "secrets/tigera-ca-private", "secrets/typha-certs", "daemonsets/calico-node", "deployments/calico-kube-controllers", "deployments/web")
		keys := slices.DeleteFunc(writes, func(r sandbox.Request) bool { return r.Resource != "secrets" || r.Namespace != "tigera-operator" })
		if len(keys) != 5 {
			t.Errorf("want one write for each of four keys and the login, got %v", keys)
		}
		s.installation.Expect("{.spec.variant}/{.status.variant}/{.status.calicoVersion}/{.status.computed.cni.type}", "/Calico/v3.32.0/Calico")
		s.status.Expect(is("Available"), "True")
		s.pools.Expect(is("Available"), "True")
		s.felix.Expect("{.spec.healthPort} {.spec.logSeverityScreen} {.spec.vxlanVNI}", "7001 Debug 4096")
		s.node.Expect("{.spec.template.spec.containers[0].livenessProbe.httpGet.port}", "7001")
		s.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "bgppeers.crd.projectcalico.org").Expect("{..description}", "mine")
		s.Object("v1", "ConfigMap", "calico-system/tigera-ca-bundle").AwaitContains(`{.data.ca-bundle\.crt}`, "BEGIN CERTIFICATE")
		metrics.UID()
	})
	step(t, "a second run writes nothing", func() {
		s.ExpectNoWrites(func() { s.Apply(); s.OK("status") })
	})
	step(t, "the user's Felix settings stay theirs, and what is no longer rendered goes", func() {
		s.Write("neighbours.yaml", strings.Replace(neighbours, "7001", "7002", 1))
		s.Write("calico.yaml", installation(spec))
		s.Apply()
		s.node.Expect("{.spec.template.spec.containers[0].livenessProbe.httpGet.port}", "7002")
		metrics.ExpectAbsent()
	})
	step(t, "rotating a pair replaces it alone, and rotating the CA replaces all", func() {
		all := []string{"node-certs", "tigera-ca-private", "typha-certs", "typha-certs-noncluster-host"}
		for name, want := range map[string][]string{"typha-certs": {"typha-certs"}, "tigera-operator/tigera-ca-private": all} {
			before := s.fingerprints(t)
			s.OK("certs", "rotate", name, "--timeout", "1m")
			after := s.fingerprints(t)
			if diff := cmp.Diff(want, slices.DeleteFunc(slices.Clone(all), func(name string) bool { return before[name] == after[name] })); diff != "" {
				t.Errorf("replaced by rotating %s:\n%s", name, diff)
			}
			trusted := s.Object("v1", "ConfigMap", "calico-system/tigera-ca-bundle").Field(`{.data.ca\.crt}`)
			if bundle, err := pki.ParseBundle([]byte(trusted)); err != nil || len(bundle) != 1 || pki.Fingerprint(bundle[0]) != after["tigera-ca-private"] {
				t.Errorf("after rotating %s the bundle is not the CA alone: %v\n%s", name, err, trusted)
			}
		}
		s.Fails([]string{"certs", "rotate", "absent"}, "keelson certs")
	})
	step(t, "a certificate of the user's is listed, and never rotated", func() {
		ca, err := pki.SelfSign(pki.Profile{CommonName: "Example Corp", CA: true, Lifetime: 49 * time.Hour}, time.Now())
		must.Succeed(t, err)
		s.Create(fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: typha-ca, namespace: tigera-operator}, data: {caBundle: %q}}", ca.Cert))
		table := s.OK("certs").Stdout
		if !regexp.MustCompile(`^NAMESPACE .*\ntigera-operator +typha-ca +Example Corp +\S+ +2d\S* +you\n(.* keelson\n){4}$`).MatchString(table) {
			t.Errorf("the table is:\n%s", table)
		}
		s.Fails([]string{"certs", "rotate", "typha-ca"}, "was not issued by Keelson")
	})
	step(t, "removal goes in reverse, and keeps the pool", func() {
		// Wherever Calico has run, its pools have blocks.
		s.Create("---\n{apiVersion: " + calicoAPI + ", kind: IPAMBlock, metadata: {name: node}, spec: {cidr: 192.168.0.0/26}}")
		writes := s.Writes(func() { s.OK("delete", "-f", ".", "--timeout", "1m") })
		expectOrder(t, writes, "deployments/web", "deployments/calico-kube-controllers", "daemonsets/calico-node", "clusterrolebindings/calico-cni-plugin",
			"namespaces/calico-system", "customresourcedefinitions/bgppeers.crd.projectcalico.org")
		for _, gone := range []interface{ ExpectAbsent() }{s.installation, s.status, s.pools, s.rights, s.namespace} {
			gone.ExpectAbsent()
		}
		s.Object(calicoAPI, "IPPool", "default-ipv4-ippool").UID()
	})
}

func (s *site) fingerprints(t *testing.T) map[string]string {
	var listed struct{ Certificates []pki.Info }
	must.Succeed(t, json.Unmarshal([]byte(s.OK("certs", "-o", "json").Stdout), &listed))
	fingerprints := map[string]string{}
	for _, info := range listed.Certificates {
		fingerprints[info.Name] = info.Fingerprint
	}
	return fingerprints
}

// expectOrder checks the first write to each of the objects, named as "resource/name[/subresource]".
func expectOrder(t *testing.T, writes []sandbox.Request, want ...string) {
	t.Helper()
	var got []string
	for _, write := range writes {
		name := strings.TrimSuffix(write.Resource+"/"+write.Name+"/"+write.Subresource, "/")
		if slices.Contains(want, name) && !slices.Contains(got, name) {
			got = append(got, name)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the order of writes (-want +got):\n%s", diff)
	}
}
