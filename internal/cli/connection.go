package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/release"
)

// connection holds the flags that choose a cluster, as kubectl has them.
type connection struct {
	kubeconfig, context, namespace string
}

func newConnection(root *cobra.Command) *connection {
	c := &connection{}
	flags := root.PersistentFlags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&c.context, "context", "", "kubeconfig context to use")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "namespace for objects that name none, or in which to look for add-ons")
	return c
}

func (c *connection) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

func (c *connection) config() (*rest.Config, error) {
	config, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; pass --kubeconfig, set KUBECONFIG, or try one with: keelson sandbox")
	}
	return config, err
}

// defaultNamespace is the flag, or else the namespace of the context if a cluster is in use.
func (c *connection) defaultNamespace(connected bool) string {
	var ofContext string
	if connected {
		ofContext, _, _ = c.loader().Namespace() // The same kubeconfig has just been read.
	}
	return cmp.Or(c.namespace, ofContext, metav1.NamespaceDefault)
}

// title is the name of the context in use.
func (c *connection) title() string {
	raw, _ := c.loader().RawConfig() // In a pod there is no kubeconfig.
	return cmp.Or(c.context, raw.CurrentContext)
}

// session is what one command works with.
type session struct {
	// cluster is nil until connect.
	cluster   *cluster.Cluster
	settings  operator.Settings
	frontends []addon.Frontend
	self      operator.Holder
	helm      *release.Helm
}

func newSession(settings operator.Settings) *session {
	self := operator.NewHolder(operator.RoleCommand)
	return &session{settings: settings, frontends: operator.Frontends(settings), self: self, helm: release.New(self.Identity())}
}

// connect opens the cluster until ctx ends, and takes on the tenant flags of its operator.
func (s *session) connect(ctx context.Context, c *connection) error {
	config, err := c.config()
	if err == nil {
		s.cluster, err = cluster.Connect(ctx, config)
	}
	if err == nil {
		s.settings.Lockdown, err = operator.PublishedLockdown(ctx, s.cluster)
	}
	if s.settings.Lockdown.Enabled() {
		s.frontends = operator.Frontends(s.settings)
	}
	return err
}

// engineOptions sets up an engine that stands aside for the original controllers that are running.
func (s *session) engineOptions(ctx context.Context) (engine.Options, error) {
	return operator.WithRivals(ctx, engine.Options{Cluster: s.cluster, Frontends: s.frontends, Lockdown: s.settings.Lockdown, Helm: s.helm})
}
