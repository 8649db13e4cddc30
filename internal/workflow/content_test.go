package workflow_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
)

func TestApplyStoresItsContentAgainIfThatIsSweptAway(t *testing.T) {
	e := keelsontest.New(t)
	// The second apply takes the lease from this one, and only then reads the content with an engine that writes.
	e.Write("first/held.yaml", keelsontest.Deployment("held", sandbox.SimulateHold))
	first := e.Start(applyAs("first")...)
	e.Object("apps/v1", "Deployment", "held").Await("{.status.replicas}", "1")
	e.Write("second/a.yaml", keelsontest.ConfigMap("a", "x"))
	second := e.Start(applyAs("second")...)
	second.AwaitOutput(t, "holds the lease")

	secrets := e.Cluster.Client.CoreV1().Secrets("keelson-system")
	list, err := secrets.List(t.Context(), metav1.ListOptions{})
	must.Succeed(t, err)
	for _, secret := range list.Items {
		if len(secret.OwnerReferences) > 0 && secret.OwnerReferences[0].Name == e.Expand("NAMESPACE-second") {
			must.Succeed(t, secrets.Delete(t.Context(), secret.Name, metav1.DeleteOptions{}))
		}
	}
	first.Interrupt()
	if result := second.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	configMap(e, "a").UID()
}

func TestASweepLeavesContentThatALaterApplyHasNamedAgain(t *testing.T) {
	e := keelsontest.New(t)
	revision := func(value string) {
		e.ChartOf("app", keelsontest.ConfigMap("of-chart", value))
		e.Write("all.yaml", keelsontest.HelmChart("app", ""))
	}
	revision("1")
	e.Apply()

	kubeconfig := filepath.Join(t.TempDir(), "slow")
	proxy, err := detour.Start(e.Cluster.Config, kubeconfig)
	must.Succeed(t, err)
	defer proxy.Close()
	sweeping, reverted := make(chan struct{}), make(chan struct{})
	begin, goOn := sync.OnceFunc(func() { close(sweeping) }), sync.OnceFunc(func() { close(reverted) })
	defer goOn()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/keelson-system/secrets/") {
			begin()
			<-reverted
		}
		forward.ServeHTTP(w, r)
	})
	revision("2")
	slow := e.Start("apply", "-f", ".", "--kubeconfig", kubeconfig)
	select {
	case <-sweeping:
	case <-time.After(time.Minute):
		t.Fatal("nothing is swept:", slow.Interrupt())
	}

	revision("1")
	e.Apply()
	goOn()
	if result := slow.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	e.ExpectNoWrites(func() { e.Apply() })
}
