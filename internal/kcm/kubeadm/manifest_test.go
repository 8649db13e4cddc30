package kubeadm

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/must"
)

const ownManifest = `apiVersion: v1
kind: Pod
metadata: {name: kube-controller-manager, labels: {component: kube-controller-manager}}
spec:
  fieldOfALaterVersion: kept
  containers:
  - name: kube-controller-manager
    image: kcm:1
    command: [kube-controller-manager, --client-ca-file=/k/pki/ca.crt, --cluster-signing-cert-file=/k/pki/ca.crt,
      --cluster-signing-key-file=/k/pki/ca.key, --kube_api_qps=20, --profiling=false]
    env: [{name: NO_PROXY, value: own}]
    livenessProbe: {httpGet: {port: 10257}}`

func parse(text string) *Manifest { return must.Get(ParseManifest([]byte(text), ControllerManager)) }

func TestSettingsAreLaidOverAManifestAndComeOffAgain(t *testing.T) {
	own := parse(ownManifest)
	changed := own.With(Settings{
		Flags: kcm.Flags{"kube-api-qps": {"50"}, "profiling": {}, "secure-port": {"1234"}, "x": {"a b $(HOME)"}},
		Env:   []corev1.EnvVar{{Name: "HTTP_PROXY", Value: "proxy"}, {Name: "NO_PROXY", Value: "other"}},
	}, 7, "/k", "stamp")
	changed = parse(string(changed.YAML()))
	c := changed.Container()
	if diff := cmp.Diff([]string{"--kube-api-qps=50", "--secure-port=1234", "--x=a b $$(HOME)"}, c.Command[4:]); diff != "" {
		t.Error(diff)
	}
	if c.LivenessProbe.HTTPGet.Port.IntVal != 1234 || len(c.Env) != 2 || c.Env[0].Value != "other" || changed.Pod.Labels[RevisionLabel] != "7" {
		t.Errorf("the probe, the variables or the label are wrong:\n%s", changed.YAML())
	}
	if diff := cmp.Diff(strings.Replace(string(own.YAML()), "kube_api_qps", "kube-api-qps", 1), string(changed.With(Settings{}, 8, "/k", "later").YAML())); diff != "" {
		t.Errorf("without settings (-own +got):\n%s", diff)
	}
}

func TestAnEditToAChangedManifestIsKept(t *testing.T) {
	first := parse(ownManifest).With(Settings{Flags: kcm.Flags{"profiling": {"true"}}}, 1, "/k", "one")
	edited := parse(strings.Replace(string(first.YAML()), "kcm:1", "kcm:2", 1))
	second := edited.With(Settings{Flags: kcm.Flags{"v": {"4"}}}, 2, "/k", "two")
	if second.Container().Image != "kcm:2" || second.Flag("profiling") != "false" || second.Flag("v") != "4" {
		t.Errorf("got:\n%s", second.YAML())
	}
	if !second.Equivalent(second.With(Settings{Flags: kcm.Flags{"v": {"4"}}}, 3, "/k", "three")) || second.Equivalent(edited) {
		t.Error("only the number and the stamp may differ between equivalent manifests")
	}
}

func TestTheSignerSignsOnlyClientCertificates(t *testing.T) {
	changed := parse(ownManifest).With(Settings{Signer: true}, 1, "/k", "stamp")
	for flag, want := range map[string]string{
		"cluster-signing-cert-file": "", "cluster-signing-key-file": "", "client-ca-file": "/k/pki/keelson/client-ca.crt",
		"cluster-signing-kube-apiserver-client-cert-file": "/k/pki/keelson/csr-signer.pem", "cluster-signing-kubelet-client-key-file": "/k/pki/keelson/csr-signer.pem",
		"cluster-signing-kubelet-serving-cert-file": "/k/pki/ca.crt", "cluster-signing-legacy-unknown-key-file": "/k/pki/ca.key",
	} {
		if got := changed.Flag(flag); got != want {
			t.Errorf("--%s is %q, want %q", flag, got, want)
		}
	}
}

func TestManifestsThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"spec: {containers: [{name: other}]}": "no container named",
		"spec: {containers: [{name: kube-controller-manager, command: [sh, -c, kube-controller-manager --v=2]}]}":     "does not run",
		"{metadata: {annotations: {keelson.dev/replaced: x}}, spec: {containers: [{name: kube-controller-manager}]}}": "damaged",
		"": "no container named",
	} {
		if _, err := ParseManifest([]byte(text), ControllerManager); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
