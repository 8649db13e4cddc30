//go:build unix

package chaos

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestALaptopThatSleptPastItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t)
	laptop := newWorld(t, cluster)
	laptop.ChartOf("app", configMap("app", "stale"), hookPod("pre-install", "hold"))
	laptop.Write("all.yaml", helmChart("app", ""))
	sleeper := laptop.Start("apply", "-f", ".")
	laptop.Object("v1", "Pod", "hook").Await("{.status.phase}", "Running")
	// A write that has passed its check cannot be held back, so the last status must be out.
	laptop.Object("helm.cattle.io/v1", "HelmChart", "app").AwaitContains(keelsontest.Condition("Ready", "message"), "has not finished")
	laptop.Object("keelson.dev/v1alpha1", "AddonSet", "NAMESPACE").AwaitContains(keelsontest.Condition("Ready", "message"), "has not finished")
	sleeper.Signal(syscall.SIGSTOP)

	colleague := *laptop.Env
	colleague.Vars = keelsontest.On(t, cluster).Vars
	colleague.ChartOf("app", configMap("app", "fresh"), hookPod("pre-install", ""))
	colleague.Apply()

	var written atomic.Pointer[string]
	laptop.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if detour.IsWrite(r) && !strings.Contains(r.URL.Path, "/leases/") {
			written.Store(&r.URL.Path)
		}
		forward.ServeHTTP(w, r)
	})
	sleeper.Signal(syscall.SIGCONT)
	if result := sleeper.Wait(); result.Code != 1 {
		t.Errorf("the sleeper should have failed: %s", result)
	}
	if path := written.Load(); path != nil {
		t.Errorf("the sleeper wrote to %s", *path)
	}
	laptop.Object("v1", "ConfigMap", "app").Expect("{.data.key}", "fresh")
	laptop.ExpectHistory("app", "1 failed, 2 deployed")
}
