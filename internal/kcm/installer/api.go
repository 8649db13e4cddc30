package installer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/pki"
)

const (
	requestTimeout = 10 * time.Second
	// probeUser is named by the certificates with which signing and trust are tested. It has no rights.
	probeUser = "keelson:probe"
	// probeLifetime is the shortest that a CSR may ask for.
	probeLifetime = 10 * time.Minute
)

type api struct {
	kubernetes.Interface
	// anonymous reaches the same server without credentials.
	anonymous *rest.Config
}

// connect takes only the address and the CA from the controller manager's kubeconfig. The Service's
// address would need kube-proxy.
func (in *installer) connect() (*api, error) {
	file := path.Join(string(in.Dir), "controller-manager.conf")
	kubeconfig, err := clientcmd.LoadFromFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; is this a control-plane node that kubeadm set up?", err)
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil || kubeconfig.Clusters[current.Cluster] == nil {
		return nil, fmt.Errorf("%s names no current cluster", file)
	}
	if err := clientcmd.ResolveLocalPaths(kubeconfig); err != nil {
		return nil, err
	}
	cluster := kubeconfig.Clusters[current.Cluster]
	anonymous := &rest.Config{
		Host: cluster.Server, Timeout: requestTimeout, QPS: -1, UserAgent: kubeadm.InstallerName,
		TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData, CAFile: cluster.CertificateAuthority, ServerName: cluster.TLSServerName},
	}
	config := rest.CopyConfig(anonymous)
	config.BearerTokenFile = in.TokenFile
	client, err := kubernetes.NewForConfig(config)
	return &api{client, anonymous}, err
}

// addressOf is where a node's own API server listens. A load balancer would answer from any of them.
func addressOf(server *kubeadm.Manifest) string {
	host := server.Flag("bind-address")
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = server.Flag("advertise-address")
	}
	return "https://" + net.JoinHostPort(cmp.Or(host, "127.0.0.1"), cmp.Or(server.Flag("secure-port"), "6443"))
}

// accepts presents a certificate of probeUser to one API server, over a new connection.
func (a *api) accepts(ctx context.Context, address string, pair pki.Pair) error {
	config := rest.CopyConfig(a.anonymous)
	config.Host, config.CertData, config.KeyData = address, pair.Cert, pair.Key
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(transport.Transport)
	client, err := kubernetes.NewForConfigAndClient(config, transport)
	if err != nil {
		return err
	}
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil && review.Status.UserInfo.Username != probeUser {
		err = fmt.Errorf("it authenticates as %s", review.Status.UserInfo.Username)
	}
	if err != nil {
		return fmt.Errorf("the API server at %s does not accept a certificate from %q: %w", address, pair.Leaf().Issuer.CommonName, err)
	}
	return nil
}

// tidy deletes something of the installer's own, also when it is being stopped. What is left is harmless.
func tidy(ctx context.Context, name string, remove func(context.Context, string, metav1.DeleteOptions) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if name != "" {
		_ = remove(ctx, name, metav1.DeleteOptions{})
	}
}
