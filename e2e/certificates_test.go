//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"sync"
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

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/realnode"
)

const userName = "rotation-test"

// A certificateUser keeps asking for certificates, and keeps presenting the newest of each signer to each API
// server at its own address. A single 401 fails the test.
type certificateUser struct {
	w       *world
	running sync.WaitGroup

	mu sync.Mutex
	// newest has one certificate of each signer, in the order in which they first signed.
	newest []pki.Pair
	// accepted counts the successes, by node and signer.
	accepted map[[2]string]int
}

func signerOf(pair pki.Pair) string { return pair.Leaf().Issuer.CommonName }

func (w *world) startCertificateUser() *certificateUser {
	u := &certificateUser{w: w, accepted: map[[2]string]int{}}
	u.repeat(u.renew)
	for _, node := range w.Nodes {
		u.presentTo(node)
	}
	w.t.Cleanup(func() {
		u.running.Wait()
		w.t.Log("accepted certificates:", u.accepted)
	})
	return u
}

func (u *certificateUser) repeat(work func(context.Context)) {
	u.running.Go(func() { wait.UntilWithContext(u.w.t.Context(), work, 500*time.Millisecond) })
}

func (u *certificateUser) renew(ctx context.Context) {
	pair, err := u.request(ctx)
	if err != nil {
		return // An API server is restarting.
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if at := slices.IndexFunc(u.newest, func(old pki.Pair) bool { return signerOf(old) == signerOf(pair) }); at >= 0 {
		u.newest[at] = pair
	} else {
		u.newest = append(u.newest, pair)
	}
}

func (u *certificateUser) request(ctx context.Context) (pki.Pair, error) {
	pair := pki.Pair{Key: must.Get(keyutil.MakeEllipticPrivateKeyPEM())}
	requests := u.w.Client.CertificatesV1().CertificateSigningRequests()
	request, err := requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: userName},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    must.Get(certutil.MakeCSR(must.Get(keyutil.ParsePrivateKeyPEM(pair.Key)), &pkix.Name{CommonName: userName}, nil, nil)),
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
	err = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		if request, err := requests.Get(ctx, name, metav1.GetOptions{}); err == nil {
			pair.Cert = request.Status.Certificate
		}
		return len(pair.Cert) > 0, nil
	})
	return pair, err
}

// presentTo goes on until the test ends, also while the node's API server is down.
func (u *certificateUser) presentTo(node *realnode.Node) {
	refused := false
	u.repeat(func(ctx context.Context) {
		u.mu.Lock()
		pairs := slices.Clone(u.newest)
		u.mu.Unlock()
		for _, pair := range pairs {
			switch err := u.present(ctx, node, pair); {
			case err == nil:
				u.mu.Lock()
				u.accepted[[2]string{node.Name, signerOf(pair)}]++
				u.mu.Unlock()
			case apierrors.IsUnauthorized(err) && !refused:
				refused = true
				u.w.t.Errorf("the API server on %s answered 401 to a certificate from %s", node.Name, signerOf(pair))
			}
		}
	})
}

// present uses a new connection, so that the server checks the certificate afresh.
func (u *certificateUser) present(ctx context.Context, node *realnode.Node, pair pki.Pair) error {
	config := rest.AnonymousClientConfig(u.w.Config)
	config.Host, config.CertData, config.KeyData, config.Timeout = "https://"+node.IP+":6443", pair.Cert, pair.Key, 20*time.Second
	transport := must.Get(rest.HTTPClientFor(config))
	defer utilnet.CloseIdleConnectionsFor(transport.Transport)
	reviews := must.Get(kubernetes.NewForConfigAndClient(config, transport)).AuthenticationV1().SelfSubjectReviews()
	review, err := reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil && review.Status.UserInfo.Username != userName {
		return fmt.Errorf("it is taken for %s", review.Status.UserInfo.Username)
	}
	return err
}

// awaitSigners waits until every API server has accepted certificates from a number of signers, and names the last.
func (u *certificateUser) awaitSigners(count int) (last string) {
	u.w.t.Helper()
	u.w.Await("every API server to accept every signer", func() error {
		u.mu.Lock()
		defer u.mu.Unlock()
		if len(u.newest) != count || len(u.accepted) != count*len(u.w.Nodes) {
			return fmt.Errorf("%d signers of %d have signed, and these were accepted: %v", len(u.newest), count, u.accepted)
		}
		last = signerOf(u.newest[count-1])
		return nil
	})
	return last
}

// expectStrangerRefused shows that each API server checks certificates, and that its 401 would have been seen.
func (u *certificateUser) expectStrangerRefused() {
	stranger := must.Get(pki.SelfSign(pki.Profile{CommonName: userName, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, Lifetime: time.Hour}, time.Now()))
	for _, node := range u.w.Nodes {
		u.w.Await("a 401 from "+node.Name, func() error {
			if err := u.present(u.w.t.Context(), node, stranger); !apierrors.IsUnauthorized(err) {
				return fmt.Errorf("a certificate from no signer got: %w", err)
			}
			return nil
		})
	}
}
