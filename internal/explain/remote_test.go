package explain_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestAdviceNamesTheContextThatHasThePod(t *testing.T) {
	e := keelsontest.New(t)
	config := must.Get(clientcmd.Load(must.Get(os.ReadFile(e.Cluster.Kubeconfig))))
	hub := config.CurrentContext
	config.Contexts["edge"], config.CurrentContext = config.Contexts[hub], "edge"
	e.Create(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: edge, namespace: NAMESPACE}\nstringData: {value: %q}", must.Get(clientcmd.Write(*config))))
	e.ChartOf("here", deployment("here", "crash-loop"))
	e.ChartOf("there", deployment("there", "crash-loop"))
	e.Write("all.yaml", stream(gitRepository("repo", "https://git.example.com/repo"), helmChart("here", ""),
		helmRelease("there", "install: {disableWait: true}, kubeConfig: {secretRef: {name: edge}}")))
	apply := e.Start(fromCheckout...)
	for name, context := range map[string]string{"here": hub, "there": "edge"} {
		sandboxtest.Eventually(t, func() error {
			if result := e.Run("why", name, "--context", hub); !strings.HasSuffix(result.Stdout, "--container main --context "+context+"\n") {
				return fmt.Errorf("want the context %s: %s", context, result)
			}
			return nil
		})
	}
	apply.Interrupt()
}
