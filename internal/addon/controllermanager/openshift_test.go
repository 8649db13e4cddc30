package controllermanager_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/kcm/openshift"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	degraded = "TargetConfigControllerDegraded"
	observed = "  observedConfig: {extendedArguments: {cluster-name: [one], feature-gates: [A=true]}, featureGates: [A=true]}\n"
	// openShift is what OpenShift's installer and other controllers provide.
	openShift = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: infrastructures.config.openshift.io}
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Infrastructure, plural: infrastructures}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, status: {apiServerInternalURI: "https://api-int.example.test:6443"}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-kube-controller-manager}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-kube-controller-manager-operator}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: localhost-recovery-client, namespace: openshift-kube-controller-manager}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: localhost-recovery-client-token
  namespace: openshift-kube-controller-manager
  annotations: {kubernetes.io/service-account.name: localhost-recovery-client}
---
{apiVersion: v1, kind: Secret, type: Opaque, metadata: {name: csr-signer, namespace: openshift-kube-controller-manager}}`
)

// issueSigner does what OpenShift's rotation does, and returns tls.crt as the Secret holds it.
func (s *site) issueSigner(name string, validFrom time.Time) string {
	pair := must.Get(pki.SelfSign(pki.Profile{CommonName: name, CA: true, Lifetime: 24 * time.Hour}, validFrom.Add(5*time.Minute)))
	encode := base64.StdEncoding.EncodeToString
	s.Create(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: csr-signer, namespace: %s}, data: {tls.crt: %s, tls.key: %s}}",
		openshift.OperatorNamespace, encode(pair.Cert), encode(pair.Key)))
	return encode(pair.Cert)
}

func TestOpenShift(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	target := func(kind, name string) keelsontest.Object {
		return s.Object("v1", kind, openshift.TargetNamespace+"/"+name)
	}
	config, pod, signer := target("ConfigMap", "config"), target("ConfigMap", "kube-controller-manager-pod"), target("Secret", "csr-signer")
	trust := s.Object("v1", "ConfigMap", openshift.OperatorNamespace+"/csr-controller-ca")
	const podText, certificate, bundle = `{.data.pod\.yaml}`, `{.data.tls\.crt}`, `{.data.ca-bundle\.crt}`
	s.Create(openShift)
	first := s.issueSigner("first", time.Now())
	plain := s.Vars
	s.Vars = append(s.Vars, "IMAGE=kcm:1", "CLUSTER_POLICY_CONTROLLER_IMAGE=policy:1", "OPERATOR_IMAGE=operator:1", "TOOLS_IMAGE=tools:1")
	operator := s.Operator("--apis", "controllermanager")

	t.Log("nothing is written without the required configuration")
	s.Create(manifest(""))
	s.object.AwaitContains(message("Ready"), "spec.observedConfig.extendedArguments.cluster-name")
	s.object.Expect(is(degraded), "")
	config.ExpectAbsent()
	signer.Expect(certificate, "")

	t.Log("every step, beside the status of OpenShift's other controllers")
	s.object.Patch(`{"status": {"latestAvailableRevision": 7, "nodeStatuses": [{"nodeName": "master-0"}], "conditions": [
		{"type": "CloudControllerOwner", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"},
		{"type": "StaticPodsAvailable", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`, "status")
	s.Create(manifest(observed))
	s.object.Await(is("Ready"), "True")
	s.object.Expect(is(degraded)+is("Upgradeable")+is("StaticPodsAvailable")+is("CloudControllerOwner"), "FalseTrueTrue")
	s.object.Expect("{.status.latestAvailableRevision} {.status.nodeStatuses[*].nodeName}", "7 master-0")
	signer.Expect("{.type} "+certificate, "kubernetes.io/tls "+first)
	expectIn(t, pod.Field(podText), "image: kcm:1", "image: policy:1", "image: operator:1", "- --cluster-name=one\n")
	expectIn(t, target("ConfigMap", "recycler-config").Field("{.data}"), "image: tools:1")
	for _, name := range []string{"cluster-policy-controller-config", "serviceaccount-ca", "controller-manager-kubeconfig", "trusted-ca-bundle"} {
		target("ConfigMap", name).UID()
	}

	t.Log("a bad flag stops one step")
	s.Create(manifest(observed + withFlags("kube-api-qps: [50]") + "  forceRedeploymentReason: again"))
	s.object.AwaitContains(message(degraded), "extendedArguments.kube-api-qps must be a list of strings")
	s.object.Expect(keelsontest.Condition(degraded, "reason")+is("UnsupportedConfigOverridesUpgradeable"), "SynchronizationErrorFalse")
	pod.Await("{.data.forceRedeploymentReason}", "again")
	expectIn(t, config.Field("{.data}"), `\"kube-api-qps\":[\"150\"]`)
	s.Create(manifest(observed + withFlags(`kube-api-qps: ["50"]`)))
	pod.AwaitContains(podText, "- --kube-api-qps=50\n")
	s.object.Await(is(degraded), "False")

	t.Log("a signer whose trust cannot be stored is not promoted")
	trust.Patch(`{"immutable": true}`)
	second := s.issueSigner("second", time.Now().Add(-time.Hour))
	s.object.AwaitContains(message(degraded), "csr-controller-ca")
	s.Create("{apiVersion: v1, kind: Secret, metadata: {name: serving-cert, namespace: " + openshift.TargetNamespace + "}}")
	pod.AwaitContains(podText, "--tls-cert-file")
	signer.Expect(certificate, first)
	trust.Delete()
	signer.Await(certificate, second)

	t.Log("a fresh signer is trusted, and withheld")
	s.issueSigner("third", time.Now())
	s.object.Await(is("CSRSignerPending")+is("Ready"), "TrueTrue")
	signer.Expect(certificate, second)
	if trusted := strings.Count(trust.Field(bundle), "BEGIN CERTIFICATE"); trusted != 3 {
		t.Fatalf("%d signers are trusted, want 3", trusted)
	}

	t.Log("other commands need not know the images")
	s.Write("kcm.yaml", manifest(observed+withFlags(`kube-api-qps: ["50"]`)))
	s.Apply()
	operator.Interrupt()
	s.ExpectNoWrites(func() { s.Apply() })
	s.Vars = plain
	s.ExpectNoWrites(func() {
		s.Apply()
		s.OK("plan", "-f", ".", "--exit-code")
		expectIn(t, s.OK("status").Stdout, "KubeControllerManager", "Ready")
		expectIn(t, s.OK("certs").Stdout, "csr-signer", "second", " you\n")
	})
	s.Fails([]string{"certs", "rotate", "csr-signer"}, "never overwrites it")

	t.Log("deleting the object leaves what OpenShift runs from")
	s.OK("delete", "-f", ".")
	s.object.AwaitAbsent()
	pod.UID()
	signer.Expect(certificate, second)
}
