package calico_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/calico"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
)

func masterID(name string) string { return "Secret " + home + "/" + name }

func keyPair(t *testing.T, pair pki.Pair) tls.Certificate {
	t.Helper()
	loaded, err := tls.X509KeyPair(pair.Cert, pair.Key)
	must.Succeed(t, err)
	return loaded
}

func (w *world) pair(name string) pki.Pair {
	return pki.FromSecret(as[corev1.Secret](w.T, w.stored[masterID(name)]))
}

// supply stores a pair as a user would, with further keys and values.
func (w *world) supply(name string, pair pki.Pair, more ...string) {
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name},
		Data:       map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key},
	}
	for entry := range slices.Chunk(more, 2) {
		secret.Data[entry[0]] = []byte(entry[1])
	}
	w.stored[masterID(name)] = untyped(w.T, secret)
}

func (w *world) requestRotation(name string) {
	must.Succeed(w.T, unstructured.SetNestedField(w.stored[masterID(name)].Object, pki.Fingerprint(w.pair(name).Leaf()), "metadata", "annotations", pki.RotateAnnotation))
}

// A peer is a Felix or a Typha with the files that it read when it started, and never reads again.
type peer struct {
	template          string
	pair              tls.Certificate
	roots             *x509.CertPool
	wantName, wantURI string
}

func (w *world) startPeer(workload string) peer {
	secret, name, uri := "node-certs", "FELIX_TYPHACN", "FELIX_TYPHAURISAN"
	if workload == typhaID {
		secret, name, uri = "typha-certs", "TYPHA_CLIENTCN", "TYPHA_CLIENTURISAN"
	}
	env := func(name string) string {
		return at(w.stored[workload], "spec.template.spec.containers.0.env."+name+".value")
	}
	p := peer{
		template: at(w.stored[workload], "spec.template"), roots: x509.NewCertPool(), wantName: env(name), wantURI: env(uri),
		pair: keyPair(w.T, pki.FromSecret(as[corev1.Secret](w.T, w.stored["Secret calico-system/"+secret]))),
	}
	p.roots.AppendCertsFromPEM([]byte(as[corev1.ConfigMap](w.T, w.stored[bundleID]).Data["tigera-ca-bundle.crt"]))
	return p
}

// identify is Calico's rule on both sides: the common name or a URI must be the configured one.
func (p peer) identify(cert *x509.Certificate) error {
	if p.wantName != "" && cert.Subject.CommonName == p.wantName ||
		slices.ContainsFunc(cert.URIs, func(u *url.URL) bool { return u.String() == p.wantURI }) {
		return nil
	}
	return fmt.Errorf("%q is not the expected peer", cert.Subject.CommonName)
}

// handshake connects over loopback. Felix checks Typha's chain itself, since it does not match host names.
func handshake(t *testing.T, felix, typha peer, now time.Time) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	defer listener.Close()
	accepted := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = tls.Server(conn, &tls.Config{
				Certificates: []tls.Certificate{typha.pair}, ClientCAs: typha.roots, ClientAuth: tls.RequireAndVerifyClientCert,
				Time: func() time.Time { return now }, SessionTicketsDisabled: true,
				VerifyConnection: func(s tls.ConnectionState) error { return typha.identify(s.PeerCertificates[0]) },
			}).Handshake()
		}
		accepted <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{
		Certificates: []tls.Certificate{felix.pair}, InsecureSkipVerify: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: felix.roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
			for _, cert := range s.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			_, err := s.PeerCertificates[0].Verify(options)
			return errors.Join(err, felix.identify(s.PeerCertificates[0]))
		},
	})
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-accepted)
}

// A fleet runs three pods of each workload, and replaces them one at a time.
type fleet struct {
	*world
	pods   map[string][]peer
	random *rand.Rand
	stages []pki.Stage
	issued []string
	wakeAt time.Time
	// stuck names a workload whose last pod is never replaced.
	stuck string
}

func startFleet(w *world) *fleet {
	f := &fleet{world: w, pods: map[string][]peer{}, random: rand.New(rand.NewPCG(1, 2))}
	f.pass(false)
	for _, workload := range []string{nodeID, typhaID} {
		f.pods[workload] = slices.Repeat([]peer{w.startPeer(workload)}, 3)
	}
	f.converge()
	f.stages, f.issued = nil, nil
	return f
}

// pass stores what is planned, and reports whether that changed anything. If it may crash, it can stop after any write.
func (f *fleet) pass(mayCrash bool) (changed bool) {
	certificates, rendered := f.plan()
	f.stages = slices.Compact(append(f.stages, certificates.Stage))
	f.wakeAt = certificates.WakeAt
	for _, o := range rendered {
		want := f.applied(o)
		old := f.stored[id(want)]
		if old != nil && o.Ownership == calico.CreateOnly {
			continue
		}
		if old != nil {
			want.Object["status"] = old.Object["status"]
			if old.Object["status"] == nil {
				delete(want.Object, "status")
			}
			if cmp.Equal(old, want) {
				continue
			}
			if want.GetNamespace() == home && at(old, "data") != at(want, "data") {
				f.issued = append(f.issued, want.GetName())
			}
		}
		f.stored[id(want)], changed = want, true
		if mayCrash && f.random.IntN(4) == 0 {
			break
		}
	}
	return changed
}

// outdated updates the workloads' status, and returns a function for each pod that is to be replaced.
func (f *fleet) outdated() (restarts []func()) {
	for _, workload := range slices.Sorted(maps.Keys(f.pods)) {
		updated := int64(0)
		for i, pod := range f.pods[workload] {
			if pod.template == at(f.stored[workload], "spec.template") {
				updated++
			} else if workload != f.stuck || i < 2 {
				restarts = append(restarts, func() { f.pods[workload][i] = f.startPeer(workload) })
			}
		}
		f.setRollout(workload, updated)
	}
	return restarts
}

// converge interleaves passes and pod restarts until neither has work. After every step, each Felix must reach each Typha.
func (f *fleet) converge() {
	f.Helper()
	for range 200 {
		f.outdated()
		changed := f.pass(true)
		restarts := f.outdated()
		if len(restarts) > 0 {
			restarts[f.random.IntN(len(restarts))]()
		}
		// A pod can also start at any moment, with whatever is stored then.
		distinct := func(workload string) []peer {
			return slices.CompactFunc(append(slices.Clone(f.pods[workload]), f.startPeer(workload)), func(a, b peer) bool {
				return a.roots.Equal(b.roots) && a.pair.Leaf.Equal(b.pair.Leaf)
			})
		}
		for _, felix := range distinct(nodeID) {
			for _, typha := range distinct(typhaID) {
				if err := handshake(f.T, felix, typha, f.now); err != nil {
					f.Fatalf("after the stages %v: %v", f.stages, err)
				}
			}
		}
		if !changed && len(restarts) == 0 {
			return
		}
	}
	f.Fatalf("no end after the stages %v", f.stages)
}

func (f *fleet) wantIssued(names ...string) {
	f.Helper()
	slices.Sort(f.issued)
	if !slices.Equal(f.issued, names) {
		f.Errorf("replaced %v, want %v", f.issued, names)
	}
	f.issued = nil
}

var allPairs = []string{"node-certs", "typha-certs", "typha-certs-noncluster-host"}

func TestRenewalKeepsConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	f := startFleet(newWorld(t, installation("")))
	if want := start.Add(795 * day); !f.wakeAt.Equal(want) {
		t.Fatalf("wakes at %v, want %v", f.wakeAt, want)
	}
	f.now = f.wakeAt.Add(-time.Second)
	f.converge()
	f.wantIssued()

	f.now = f.wakeAt
	f.converge()
	f.wantIssued(allPairs...)

	// The first pairs have expired by now, so no pod may still hold one.
	f.now = start.Add(826 * day)
	f.converge()
	f.wantIssued()

	f.requestRotation("node-certs")
	f.converge()
	f.wantIssued("node-certs")
}

func TestCARotationKeepsConnections(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for name, begin := range map[string]func(*fleet){
		"requested": func(f *fleet) { f.requestRotation("tigera-ca-private") },
		"deleted":   func(f *fleet) { delete(f.stored, masterID("tigera-ca-private")) },
		"replaced":  func(f *fleet) { f.supply("tigera-ca-private", makePair(f.T, nil, caTemplate("Example Corp"))) },
		"expiring":  func(f *fleet) { f.now = f.wakeAt },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, installation(""))
			template := caTemplate("tigera-operator-signer@1600000000")
			template.NotAfter = start.Add(365 * day)
			w.supply("tigera-ca-private", makePair(t, nil, template))
			f := startFleet(w)
			oldFelix, oldTypha := f.pods[nodeID][0], f.pods[typhaID][0]

			begin(f)
			f.converge()
			if f.stages[0] != pki.Trusting || !slices.Contains(f.stages, pki.Reissuing) || f.stages[len(f.stages)-1] != pki.Settled {
				t.Errorf("went through %v", f.stages)
			}
			// Peers that hold an old pair are shut out, even if they trust the new CA.
			oldFelix.roots, oldTypha.roots = f.pods[nodeID][0].roots, f.pods[typhaID][0].roots
			if handshake(t, oldFelix, f.pods[typhaID][0], f.now) == nil || handshake(t, f.pods[nodeID][0], oldTypha, f.now) == nil {
				t.Error("the old CA is still trusted")
			}
		})
	}
}

func TestCARotationWaitsForTheLastPod(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	f := startFleet(newWorld(t, installation("")))
	for _, workload := range []string{nodeID, typhaID} {
		f.stuck = workload
		f.requestRotation("tigera-ca-private")
		f.converge()
		f.wantIssued("tigera-ca-private")
		if stage := f.stages[len(f.stages)-1]; stage != pki.Trusting {
			t.Errorf("with a pod of %s behind, the stage is %s", workload, stage)
		}
	}
	f.stuck = ""
	f.converge()
	f.wantIssued(allPairs...)
}

func TestSuppliedPairs(t *testing.T) {
	const felixURI = "spiffe://example.com/felix"
	ca := makePair(t, nil, caTemplate("Example Corp"))
	peerWith := func(name string, change func(*x509.Certificate)) pki.Pair {
		template := peerTemplate(name)
		change(template)
		return makePair(t, &ca, template)
	}
	typha := makePair(t, &ca, peerTemplate("typha"))
	felix := peerWith("felix", func(c *x509.Certificate) {
		c.URIs = []*url.URL{{Scheme: "spiffe", Host: "example.com", Path: "/felix"}}
	})
	sound := func(t *testing.T) *world {
		w := newWorld(t, installation(""), configMap(home, "typha-ca", fmt.Sprintf("caBundle: %q", ca.Cert)))
		w.supply("typha-certs", typha, "common-name", "typha")
		w.supply("node-certs", pki.Pair{}, "cert.crt", string(felix.Cert), "key.key", string(felix.Key), "uri-san", felixURI)
		return w
	}

	t.Run("work and are never written", func(t *testing.T) {
		f := startFleet(sound(t))
		wantFields(t, f.stored, typhaEnv+"TYPHA_CLIENTURISAN.value="+felixURI, typhaEnv+"TYPHA_CLIENTCN=", nodeEnv+"FELIX_TYPHACN.value=typha")
		f.now = f.wakeAt
		certificates, rendered := f.plan()
		if got := fmt.Sprint(certificates.Warnings); !f.now.Equal(start.Add(370*day)) || strings.Count(got, "expires at 2031-02-05") != 2 {
			t.Errorf("at %v: got the warnings %s", f.now, got)
		}
		if all := f.index(rendered); all[masterID("typha-certs")] != nil || all[masterID("node-certs")] != nil {
			t.Error("the user's Secrets are rendered")
		}
		var listed []string
		for _, info := range calico.ListCertificates(f.facts(), "") {
			listed = append(listed, fmt.Sprint(info.Name, " ", info.Managed))
		}
		want := []string{"tigera-ca-private true", "node-certs false", "typha-certs false", "typha-certs-noncluster-host true", "typha-ca false"}
		if diff := cmp.Diff(want, listed); diff != "" {
			t.Error(diff)
		}
	})

	clientOnly := peerWith("typha", func(c *x509.Certificate) { c.ExtKeyUsage = c.ExtKeyUsage[1:] })
	for want, spoil := range map[string]func(*world){
		"typha-certs]: add the key common-name":  func(w *world) { w.supply("typha-certs", typha) },
		`common name is "typha", not "other"`:    func(w *world) { w.supply("typha-certs", typha, "common-name", "other") },
		"private key is not the certificate's":   func(w *world) { w.supply("typha-certs", pki.Pair{Cert: typha.Cert, Key: felix.Key}) },
		"lacks the extended key usage server":    func(w *world) { w.supply("typha-certs", clientOnly, "common-name", "typha") },
		"does not lead to a valid trusted":       func(w *world) { w.supply("typha-certs", makePair(w.T, nil, peerTemplate("a")), "common-name", "a") },
		"node-certs]: the certificate expired":   func(w *world) { w.now = start.Add(400 * day) },
		"the key caBundle must hold":             func(w *world) { w.add(configMap(home, "typha-ca", "ca.crt: a")) },
		"private]: the certificate may not sign": func(w *world) { w.supply("tigera-ca-private", typha) },
	} {
		t.Run(want, func(t *testing.T) {
			w := sound(t)
			spoil(w)
			if _, err := calico.PlanCertificates(w.facts(), w.now); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestSuppliedCANearItsEndIsReportedAndNotChurned(t *testing.T) {
	w := newWorld(t, installation(""))
	template := caTemplate("Example Corp")
	template.NotAfter = start.Add(10 * day)
	w.supply("tigera-ca-private", makePair(t, nil, template))
	certificates, _ := startFleet(w).plan()
	if len(certificates.Issued) != 0 || len(certificates.Warnings) != 1 || !certificates.WakeAt.After(start) {
		t.Errorf("issued %v, warned %v, wakes at %v", certificates.Issued, certificates.Warnings, certificates.WakeAt)
	}
}
