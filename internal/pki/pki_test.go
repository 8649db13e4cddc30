package pki_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/pki"
)

const day = 24 * time.Hour

var (
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	server = pki.Profile{
		CommonName: "server", URI: "spiffe://example.com/server", DNSNames: []string{"server"},
		Usages:   []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		Lifetime: 100 * day, RenewBefore: 30 * day,
	}
)

func newCA(t *testing.T, lifetime time.Duration, now time.Time) pki.Pair {
	t.Helper()
	ca, err := pki.SelfSign(pki.Profile{CommonName: "ca", CA: true, Lifetime: lifetime}, now)
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

func issue(t *testing.T, signer pki.Pair, profile pki.Profile) pki.Pair {
	t.Helper()
	pair, err := pki.Issue(signer, profile, start)
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

func reason(p *pki.Problem) pki.Reason {
	if p == nil {
		return ""
	}
	return p.Reason
}

func TestCheck(t *testing.T) {
	ca, stranger := newCA(t, 1000*day, start), newCA(t, 1000*day, start)
	pair := issue(t, ca, server)
	roots := pki.Bundle{ca.Leaf()}
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	clientCA := issue(t, ca, pki.Profile{CommonName: "clients", CA: true, Usages: client, Lifetime: 500 * day})
	indirect := issue(t, clientCA, pki.Profile{CommonName: "indirect", Lifetime: day})
	crlf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) }

	for _, tc := range []struct {
		name    string
		pair    pki.Pair
		profile pki.Profile
		roots   pki.Bundle
		after   time.Duration
		want    pki.Reason
	}{
		{"sound", pair, server, roots, 0, ""},
		{"CRLF", pki.Pair{Cert: crlf(pair.Cert), Key: crlf(pair.Key)}, server, roots, 0, ""},
		{"no certificate", pki.Pair{Key: pair.Key}, server, roots, 0, pki.Missing},
		{"no key", pki.Pair{Cert: pair.Cert}, server, roots, 0, pki.Missing},
		{"key and certificate swapped", pki.Pair{Cert: pair.Key, Key: pair.Cert}, server, roots, 0, pki.Unreadable},
		{"another key", pki.Pair{Cert: pair.Cert, Key: ca.Key}, server, roots, 0, pki.KeyMismatch},
		{"clock slightly behind", pair, server, roots, -5 * time.Minute, ""},
		{"clock far behind", pair, server, roots, -5*time.Minute - time.Second, pki.NotYetValid},
		{"just before renewal", pair, server, roots, 70*day - time.Second, ""},
		{"at renewal", pair, server, roots, 70 * day, pki.Expiring},
		{"at expiry", pair, server, roots, 100 * day, pki.Expired},
		{"other name", pair, pki.Profile{CommonName: "x"}, roots, 0, pki.WrongIdentity},
		{"other URI", pair, pki.Profile{URI: "spiffe://x"}, roots, 0, pki.WrongIdentity},
		{"other name, right URI", pair, pki.Profile{CommonName: "x", URI: server.URI}, roots, 0, ""},
		{"other DNS name", pair, pki.Profile{DNSNames: []string{"server", "x"}}, roots, 0, pki.WrongIdentity},
		{"other usage", pair, pki.Profile{Usages: client}, roots, 0, pki.WrongUsage},
		{"not a CA", pair, pki.Profile{CA: true}, nil, 0, pki.WrongUsage},
		{"signer of the same name", pair, server, pki.Bundle{stranger.Leaf()}, 0, pki.WrongSigner},
		{"wrong signer comes before expiring", pair, server, pki.Bundle{stranger.Leaf()}, 99 * day, pki.WrongSigner},
		{"through an intermediate", indirect, pki.Profile{Usages: client}, roots, 0, ""},
		{"usage that the intermediate forbids", indirect, pki.Profile{Usages: server.Usages}, roots, 0, pki.WrongSigner},
	} {
		if got := pki.Check(tc.pair, tc.profile, tc.roots, start.Add(tc.after)); reason(got) != tc.want {
			t.Errorf("%s: got %q (%v), want %q", tc.name, reason(got), got, tc.want)
		}
	}
}

func TestIssue(t *testing.T) {
	ca := newCA(t, 50*day, start)
	pair := issue(t, ca, server)
	if got, want := pair.Leaf().NotAfter, start.Add(50*day); !got.Equal(want) {
		t.Errorf("expires at %v, want the signer's %v", got, want)
	}
	if !bytes.HasSuffix(pair.Cert, ca.Cert) {
		t.Error("the signer's certificate does not follow the leaf")
	}
	for want, attempt := range map[string]func() (pki.Pair, error){
		"expired at":       func() (pki.Pair, error) { return pki.Issue(ca, server, start.Add(50*day)) },
		"may not sign":     func() (pki.Pair, error) { return pki.Issue(pair, server, start) },
		"renewing at once": func() (pki.Pair, error) { return pki.Issue(ca, pki.Profile{Lifetime: day, RenewBefore: day}, start) },
	} {
		if _, err := attempt(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestPairIsNeverPrinted(t *testing.T) {
	holder := pki.Holder{Pair: pki.Pair{Key: []byte("hunter2")}}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		if text := fmt.Sprintf(verb, holder); strings.Contains(text, "hunter2") || !strings.Contains(text, "redacted") {
			t.Errorf("%s prints %s", verb, text)
		}
	}
}

func TestMerge(t *testing.T) {
	a, b := newCA(t, 9*day, start).Leaf(), newCA(t, 9*day, start).Leaf()
	expired, future := newCA(t, day, start).Leaf(), newCA(t, day, start.Add(5*day)).Leaf()
	got, err := pki.ParseBundle(pki.Merge(start.Add(day), pki.Bundle{b, a, expired}, nil, pki.Bundle{future, b}).PEM())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(pki.Bundle{b, a, future}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRotationRequestIsServedOnce(t *testing.T) {
	old, renewed := newCA(t, day, start).Leaf(), newCA(t, day, start).Leaf()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{pki.RotateAnnotation: pki.Fingerprint(old)}}}
	if !pki.RotationRequested(secret, old) || pki.RotationRequested(secret, renewed) {
		t.Error("the request must apply to the certificate that it names, and to no other")
	}
}

func TestAdvance(t *testing.T) {
	old, signer, brief := newCA(t, 1000*day, start), newCA(t, 1000*day, start), newCA(t, 50*day, start)
	current, foreign := issue(t, signer, server), issue(t, old, server)
	bare := pki.Pair{Cert: pki.Bundle{foreign.Leaf()}.PEM(), Key: foreign.Key}
	former := pki.Bundle{old.Leaf()}

	for _, tc := range []struct {
		name      string
		signer    pki.Pair
		holder    pki.Holder
		delivered bool
		after     time.Duration
		reissued  pki.Reason
		stage     pki.Stage
		outgoing  pki.Bundle
		wake      time.Duration
	}{
		{"first pair", signer, pki.Holder{}, false, 0, pki.Missing, pki.Settled, nil, 70 * day},
		{"nothing to do", signer, pki.Holder{Pair: current}, true, day, "", pki.Settled, nil, 70 * day},
		{"renewal needs no delivery", signer, pki.Holder{Pair: current}, false, 70 * day, pki.Expiring, pki.Settled, nil, 140 * day},
		{"request", signer, pki.Holder{Pair: current, Requested: true}, false, day, pki.Requested, pki.Settled, nil, 71 * day},
		{"renewal that gains nothing", brief, pki.Holder{Pair: issue(t, brief, server)}, true, 48 * day, "", pki.Settled, nil, 50 * day},
		{"new signer, not yet trusted", signer, pki.Holder{Pair: foreign, Requested: true}, false, 80 * day, "", pki.Trusting, former, 97 * day},
		{"pair without a chain", signer, pki.Holder{Pair: bare}, false, 0, "", pki.Trusting, pki.Bundle{foreign.Leaf()}, 70 * day},
		{"new signer, trusted", signer, pki.Holder{Pair: foreign}, true, 0, pki.WrongSigner, pki.Reissuing, former, 70 * day},
		{"stuck peer and expiry close", signer, pki.Holder{Pair: foreign}, false, 97 * day, pki.WrongSigner, pki.Reissuing, former, 167 * day},
		{"expired pair needs no overlap", signer, pki.Holder{Pair: foreign}, false, 101 * day, pki.Expired, pki.Settled, nil, 171 * day},
		{"new pair, not yet loaded", signer, pki.Holder{Pair: current, Former: former}, false, 0, "", pki.Reissuing, former, 70 * day},
		{"new pair, loaded", signer, pki.Holder{Pair: current, Former: former}, true, 0, "", pki.Settled, nil, 70 * day},
	} {
		t.Run(tc.name, func(t *testing.T) {
			now := start.Add(tc.after)
			tc.holder.Profile = server
			next, err := pki.Rotation{Signer: tc.signer, Holders: []pki.Holder{tc.holder}}.Advance(tc.delivered, now)
			if err != nil {
				t.Fatal(err)
			}
			got := []any{reason(next.Holders[0].Reissued), next.Stage(now), string(next.Outgoing(now).PEM()), next.WakeAt(now).Sub(start)}
			if diff := cmp.Diff([]any{tc.reissued, tc.stage, string(tc.outgoing.PEM()), tc.wake}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
