package upgrade

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/version"
)

var release = flag.String("record", "", "the absolute path of a released keelson, whose stored state TestRecord adds to testdata")

func TestRecord(t *testing.T) {
	if *release == "" {
		t.Skip("records only with -record")
	}
	w := newWorld(t)
	w.Program = *release
	var build version.Info
	must.Succeed(t, json.Unmarshal([]byte(w.OK("version", "-o", "json").Stdout), &build))

	// Keelson keeps the public roots that it finds here, which would be most of the recording.
	w.Create("apiVersion: v1\nkind: Namespace\nmetadata: {name: calico-system}")
	w.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tigera-ca-bundle, namespace: calico-system}\ndata: {ca-bundle.crt: none}")
	w.applyAll()
	w.extendCertificates()
	w.applyAll()
	w.save(filepath.Join("testdata", build.Version+".json.gz"))
}

// extendCertificates signs Calico's certificates again, with the keys that they have, so that the
// recording is valid at any date.
func (w *world) extendCertificates() {
	secrets := w.Cluster.Client.CoreV1().Secrets("tigera-operator")
	var ca tls.Certificate
	for _, name := range []string{"tigera-ca-private", "node-certs", "typha-certs", "typha-certs-noncluster-host"} {
		secret := must.Get(secrets.Get(w.T.Context(), name, metav1.GetOptions{}))
		pair := must.Get(tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]))
		pair.Leaf.NotBefore, pair.Leaf.NotAfter = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
		if pair.Leaf.IsCA {
			ca = pair
		}
		signed := must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, pair.Leaf, ca.Leaf, pair.Leaf.PublicKey, ca.PrivateKey))))
		if signed.IsCA {
			ca.Leaf = signed
		}
		secret.Data[corev1.TLSCertKey] = pki.Bundle(slices.Compact([]*x509.Certificate{signed, ca.Leaf})).PEM()
		must.Get(secrets.Update(w.T.Context(), secret, metav1.UpdateOptions{FieldManager: "kubectl-edit"}))
	}
}
