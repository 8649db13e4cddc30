package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/workflow"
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
	flags.StringVarP(&c.namespace, "namespace", "n", "", "default namespace for objects, or where to look for add-ons")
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

// newSession returns a session that is not connected, and reports to the command's standard error.
func newSession(cmd *cobra.Command, settings workflow.Settings) *workflow.Session {
	return workflow.NewSession(settings, newConsole(cmd))
}

// open connects for as long as the command lasts. It returns a session even if that fails.
func (c *connection) open(cmd *cobra.Command, settings workflow.Settings) (*workflow.Session, error) {
	s := newSession(cmd, settings)
	config, err := c.config()
	if err != nil {
		return s, err
	}
	c.nameCluster(cmd, config)
	if err := s.Connect(cmd.Context(), config); err != nil {
		return s, err
	}
	if c.hasStandIns() {
		s.UseStandIns()
	}
	return s, nil
}

// hasStandIns reports whether the context in use is that of keelson sandbox --stand-ins.
func (c *connection) hasStandIns() bool {
	raw, _ := c.loader().RawConfig() // In a pod there is no kubeconfig.
	context := raw.Contexts[cmp.Or(c.context, raw.CurrentContext)]
	return context != nil && sandbox.HasStandIns(raw.Clusters[context.Cluster])
}
