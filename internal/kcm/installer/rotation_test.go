//go:build linux

package installer_test

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const user = "rotation-test"

func TestNoCertificateIsRefusedThroughTwoRotations(t *testing.T) {
	t.Parallel()
	size := 1
	if canIsolate() {
		size = 2
	}
	p := newControlPlane(t, size, size)
	ownCA := string(must.Get(os.ReadFile(filepath.Join(p.nodes[0].dir.PKI(), "ca.crt"))))
	c := &customer{plane: p}
	ctx, stop := context.WithCancel(t.Context())
	var busy sync.WaitGroup
	busy.Go(func() { c.run(ctx) })
	t.Cleanup(func() { stop(); busy.Wait() })
	c.awaitIssuers(1)

	// With no delay, only the proof against each API server stands between publishing and signing.
	p.ask("", `keelson.dev/rotate-csr-signer: "true", keelson.dev/csr-signer-delay: 0s`)
	p.applyThroughRestarts()
	c.awaitIssuers(2)
	for _, program := range []string{kubeadm.APIServer, kubeadm.ControllerManager} {
		p.expect("the number of restarts of "+program, fmt.Sprint(len(strings.Fields(p.restarts(program)))), fmt.Sprint(size))
	}
	for rotation := range 2 {
		p.OK("certs", "rotate", kubeadm.SignerRef.Name, "--timeout", "3m")
		c.awaitIssuers(3 + rotation)
	}
	stop()
	busy.Wait()
	p.expect("the restarts in two rotations", p.restarts(kubeadm.APIServer)+p.restarts(kubeadm.ControllerManager), "")
	for _, pair := range c.issued {
		p.check(c.present(t.Context(), pair))
	}
	t.Logf("%d certificates from 4 signers were presented %d times to %d API servers", len(c.issued), c.presented, size)

	stranger := must.Get(pki.SelfSign(pki.Profile{CommonName: user, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, Lifetime: time.Hour}, time.Now()))
	if err := c.present(t.Context(), stranger); !apierrors.IsUnauthorized(err) {
		t.Errorf("a certificate from no signer should get 401, and got: %v", err)
	}
	newest := c.issued[len(c.issued)-1].Leaf().Issuer.CommonName
	if listed := p.OK("certs").Stdout; !strings.Contains(listed, newest) || !strings.HasSuffix(listed, " keelson\n") {
		t.Errorf("keelson certs does not list %s as renewed by Keelson:\n%s", newest, listed)
	}
	p.object.Expect(keelsontest.Condition("CertRotation_CSRSigningCert_Degraded", "status"), "False")
	p.expect("the cluster's CA", string(must.Get(os.ReadFile(filepath.Join(p.nodes[0].dir.PKI(), "ca.crt")))), ownCA)
}

// A customer keeps asking for certificates. It uses each at once, and the earlier ones in turn.
type customer struct {
	plane     *controlPlane
	presented int

	mu     sync.Mutex
	issued []pki.Pair
}

func (c *customer) run(ctx context.Context) {
	for round := 0; ctx.Err() == nil; round++ {
		time.Sleep(100 * time.Millisecond)
		pair, err := c.request(ctx)
		if err != nil {
			continue // An API server is restarting.
		}
		all := append(slices.Clip(c.issued), pair)
		if err := errors.Join(c.present(ctx, pair), c.present(ctx, all[round*7919%len(all)]), c.present(ctx, all[len(all)/2])); err != nil && ctx.Err() == nil {
			c.plane.t.Error(err)
		}
		c.mu.Lock()
		c.issued = all
		c.mu.Unlock()
	}
}

func (c *customer) request(ctx context.Context) (pki.Pair, error) {
	pair := pki.Pair{Key: must.Get(keyutil.MakeEllipticPrivateKeyPEM())}
	requests := c.plane.Cluster.Client.CertificatesV1().CertificateSigningRequests()
	request, err := requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: user},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    must.Get(certutil.MakeCSR(must.Get(keyutil.ParsePrivateKeyPEM(pair.Key)), &pkix.Name{CommonName: user}, nil, nil)),
			SignerName: certificatesv1.KubeAPIServerClientSignerName, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return pair, err
	}
	name := request.Name
	request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
	if _, err := requests.UpdateApproval(ctx, name, request, metav1.UpdateOptions{}); err != nil {
		return pair, err
	}
	err = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if request, err := requests.Get(ctx, name, metav1.GetOptions{}); err == nil {
			pair.Cert = request.Status.Certificate
		}
		return len(pair.Cert) > 0, nil
	})
	return pair, err
}

// present shows a certificate to each API server. It waits for one that is down, and never tries again after a 401.
func (c *customer) present(ctx context.Context, pair pki.Pair) error {
	for _, server := range c.plane.servers {
		config := rest.AnonymousClientConfig(server)
		config.CertData, config.KeyData = pair.Cert, pair.Key
		transport := must.Get(rest.HTTPClientFor(config))
		reviews := must.Get(kubernetes.NewForConfigAndClient(config, transport)).AuthenticationV1().SelfSubjectReviews()
		err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			review, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
			if apierrors.IsUnauthorized(err) {
				return false, err
			}
			return err == nil && review.Status.UserInfo.Username == user, nil
		})
		utilnet.CloseIdleConnectionsFor(transport.Transport)
		c.presented++
		if err != nil {
			return fmt.Errorf("%s, given a certificate from %s: %w", server.Host, pair.Leaf().Issuer.CommonName, err)
		}
	}
	return nil
}

func (c *customer) awaitIssuers(want int) {
	c.plane.t.Helper()
	sandboxtest.Eventually(c.plane.t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		issuers := map[string]bool{}
		for _, pair := range c.issued {
			issuers[string(pair.Leaf().AuthorityKeyId)] = true
		}
		if len(issuers) != want {
			return fmt.Errorf("certificates have come from %d signers, want %d", len(issuers), want)
		}
		return nil
	})
}
