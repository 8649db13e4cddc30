package openshift

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	day      = 24 * time.Hour
	required = `extendedArguments: {cluster-name: [one], feature-gates: [A=true]}
featureGates: [A=true]
`
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// newSigner is valid between two offsets from the epoch.
func newSigner(name string, from, until time.Duration) pki.Pair {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: epoch.Add(from), NotAfter: epoch.Add(until), IsCA: true, BasicConstraintsValid: true}
	return pki.Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))}),
	}
}

func chain(pairs ...pki.Pair) pki.Pair {
	joined := pki.Pair{Key: pairs[0].Key}
	for _, pair := range pairs {
		joined.Cert = append(joined.Cert, pair.Cert...)
	}
	return joined
}

// A world holds the objects of a sound cluster, and a clock that stands still.
type world struct {
	Facts
	t    *testing.T
	spec kcm.Spec
	now  time.Time
	env  map[string]string
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: epoch, env: map[string]string{
		"IMAGE": "kcm", "CLUSTER_POLICY_CONTROLLER_IMAGE": "policy", "OPERATOR_IMAGE": "operator", "TOOLS_IMAGE": "tools", versionVariable: "4.20",
	}}
	w.Facts = Facts{Objects: map[object.Ref]*object.Object{}, Unreadable: map[object.Ref]error{}, Getenv: func(name string) string { return w.env[name] }, Version: "v1"}
	w.configure(required, "")
	w.put(Infrastructure, "status: {apiServerInternalURI: 'https://api-int.example.test:6443'}")
	w.put(recoveryClientRef, "metadata: {uid: u1}")
	w.put(recoveryTokenRef, "{metadata: {annotations: {kubernetes.io/service-account.uid: u1}}, data: {token: eA==, ca.crt: eA==}}")
	return w
}

func (w *world) configure(observed, overrides string) {
	var spec openshiftv1.KubeControllerManagerSpec
	spec.ObservedConfig.Raw, spec.UnsupportedConfigOverrides.Raw = []byte(observed), []byte(overrides)
	w.spec = must.Get(kcm.ParseSpec(spec))
}

// put lays YAML over an object, as a merge patch.
func (w *world) put(ref object.Ref, text string) {
	before := must.Get(newPatch(ref).MarshalJSON())
	if old := w.Objects[ref]; old != nil {
		before = must.Get(old.MarshalJSON())
	}
	w.Objects[ref] = &object.Object{}
	if err := w.Objects[ref].UnmarshalJSON(must.Get(jsonpatch.MergePatch(before, must.Get(yaml.YAMLToJSON([]byte(text)))))); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) putPair(ref object.Ref, pair pki.Pair) {
	w.put(ref, string(must.Get(yaml.Marshal(corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}}))))
}

func (w *world) putBundle(ref object.Ref, pairs ...pki.Pair) {
	w.put(ref, string(must.Get(yaml.Marshal(corev1.ConfigMap{Data: map[string]string{bundleKey: string(chain(pairs...).Cert)}}))))
}

// pass stores one plan, and returns it with the objects that it changed.
func (w *world) pass() (result Result, changed []object.Ref) {
	result = Plan(w.spec, &w.Facts, w.now)
	for _, patch := range result.Patches {
		if live := w.Objects[patch.Ref()]; live == nil || apply.Changes(patch, live) {
			w.put(patch.Ref(), string(must.Get(patch.MarshalJSON())))
			changed = append(changed, patch.Ref())
		}
	}
	return result, changed
}

// settle makes passes until one writes nothing. No object may be written by two of them.
func (w *world) settle() Result {
	w.t.Helper()
	writes := map[object.Ref]int{}
	for {
		result, changed := w.pass()
		if len(changed) == 0 {
			return result
		}
		for _, ref := range changed {
			if writes[ref]++; writes[ref] > 1 {
				w.t.Fatalf("%s is written again", ref)
			}
		}
	}
}

func (w *world) text(ref object.Ref, key string) string { return must.Get(w.data(ref))[key] }

func (w *world) keys(ref object.Ref) string {
	return strings.Join(slices.Sorted(maps.Keys(must.Get(w.data(ref)))), " ")
}

func (w *world) metadata(ref object.Ref) metav1.ObjectMeta { return w.Objects[ref].ObjectMeta }

// names lists the certificates of a bundle or a Secret.
func (w *world) names(ref object.Ref) string {
	if w.Objects[ref] == nil {
		return "absent"
	}
	var text []byte
	if ref.GroupKind() == object.Secret {
		text = pki.FromSecret(must.Get(read[corev1.Secret](&w.Facts, ref))).Cert
	} else {
		text = []byte(w.text(ref, bundleKey))
	}
	var names []string
	bundle, _ := pki.ParseBundle(text)
	for _, cert := range bundle {
		names = append(names, cert.Subject.CommonName)
	}
	return strings.Join(names, " ")
}

func (w *world) expect(what string, got, want any) {
	w.t.Helper()
	if got != want {
		w.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// expectFailures checks which steps failed, by their objects.
func (w *world) expectFailures(result Result, want ...object.Ref) {
	w.t.Helper()
	if !slices.EqualFunc(result.Failures, want, func(err error, ref object.Ref) bool { return strings.HasPrefix(err.Error(), ref.String()+": ") }) {
		w.t.Errorf("the failures are %q, want those of %v", result.Failures, want)
	}
}
